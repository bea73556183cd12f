"""Runs prowbot's migrations, or a plugin's, on the connection that `prowbot.db.migrate` hands over."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True, render_as_batch=True)
with context.begin_transaction():
    context.run_migrations()
