import json

from prowbot.model.stored import from_json
from prowbot.plugins.merge.tide.state import Pool, PoolRow


def test_a_pool_keeps_the_json_keys_of_earlier_releases():
    at = "2025-01-01T00:00:00Z"
    batch = {"members": [], "base_sha": "abc", "jobs": [], "runs": ["r1"], "started_at": at, "deadline": at}
    stored = {"trial": batch, "ticket": {"id": "t1", "number": 1, "expires_at": at}}

    pool = from_json(json.dumps(stored), Pool)

    assert (pool.round.runs, pool.permit.id) == (("r1",), "t1")
    assert json.loads(PoolRow.of("main", pool).data).keys() >= stored.keys()
