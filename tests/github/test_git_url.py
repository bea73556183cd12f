import pytest

from prowbot.github import GitHub


@pytest.mark.parametrize(
    ("api", "site"),
    [
        ("https://api.github.com", "https://github.com"),
        ("https://api.acme.ghe.example/", "https://acme.ghe.example"),
        ("https://api.acme.example:8443/api/v3/", "https://api.acme.example:8443"),
    ],
)
async def test_gits_address_follows_from_the_apis(clock, api, site):
    assert GitHub(api, None, clock).git_url("acme/widget") == f"{site}/acme/widget.git"
