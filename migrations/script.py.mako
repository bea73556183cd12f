"""${message}"""

import sqlalchemy as sa
from alembic import op
${imports + "\n" if imports else ""}
revision = "${up_revision}"
down_revision = ${'"%s"' % down_revision if down_revision else None}


def upgrade() -> None:
${"\n".join(line for line in ("    " + upgrades).splitlines() if "# ###" not in line).rstrip()}
