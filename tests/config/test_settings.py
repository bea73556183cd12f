import os
import traceback

import pytest
from sqlalchemy import make_url

from prowbot.config.settings import Settings, SettingsError, load_settings


@pytest.fixture
def load(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("PROWBOT_")]:
        monkeypatch.delenv(name)

    def load(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"PROWBOT_{name}", value)
        return load_settings()

    return load


def test_empty_variables_are_unset(load, tmp_path):
    settings = load(GITHUB_APP_ID="", GITHUB_API_URL=" ", WEBHOOK_SECRET="\n", GITHUB_TOKEN_FILE="")

    assert settings == Settings.of()
    assert settings.github_api_url == "https://api.github.com"
    assert settings.webhook_secrets == ()
    assert make_url(settings.database).database == str(tmp_path / "data" / "prowbot.db")


def test_values_are_tidied(load):
    settings = load(GITHUB_API_URL=" https://git.example/api/v3/ ", GITHUB_TOKEN=" hunter2\n", LOG_LEVEL="DEBUG")

    assert settings.github_api_url == "https://git.example/api/v3"
    assert settings.github_token.get_secret_value() == "hunter2"
    assert settings.log_level == "debug"
    assert "hunter2" not in repr(settings)


def test_secrets_may_come_from_files(load, tmp_path):
    (tmp_path / "hook").write_bytes(b"\xef\xbb\xbfnew \r\n\r\nold\r\n")
    (tmp_path / "key").write_text("pem\n")

    settings = load(WEBHOOK_SECRET="", WEBHOOK_SECRET_FILE="hook", GITHUB_APP_ID="7", GITHUB_PRIVATE_KEY_FILE="key")

    assert settings.webhook_secrets == (b"new", b"old")
    assert (settings.github_app_id, settings.github_private_key.get_secret_value()) == (7, "pem")


def test_bugzilla_s_key_may_come_from_a_file_and_stays_out_of_urls_by_default(load, tmp_path):
    (tmp_path / "key").write_text("hunter2\n")

    settings = load(BUGZILLA_URL="https://bugs.example/", BUGZILLA_API_KEY_FILE="key")

    assert (settings.bugzilla_url, settings.bugzilla_auth) == ("https://bugs.example", "both")
    assert settings.bugzilla_api_key.get_secret_value() == "hunter2"
    assert load(BUGZILLA_AUTH="Query").bugzilla_auth == "query"


@pytest.mark.parametrize(("content", "cause"), [(b" \n", "is empty"), ("pem".encode("utf-16"), "is not UTF-8")])
def test_an_unusable_file_is_an_error(load, tmp_path, content, cause):
    (tmp_path / "url").write_bytes(content)

    with pytest.raises(SettingsError, match=f"PROWBOT_DATABASE_URL_FILE: the file {cause}"):
        load(DATABASE_URL_FILE="url")


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("postgres://u:p@db/bot?sslmode=require", "postgresql+psycopg://u:p@db/bot?sslmode=require"),
        ("postgresql:///bot", "postgresql+psycopg:///bot"),
        ("sqlite:////srv/bot.db", "sqlite:////srv/bot.db"),
    ],
)
def test_the_database_url_gets_our_driver(load, given, used):
    assert load(DATABASE_URL=given).database == used


def test_the_data_folder_may_have_any_name():
    assert make_url(Settings.of(data_dir="/a b/100%41?").database).database == "/a b/100%41?/prowbot.db"


@pytest.mark.parametrize(
    "variables",
    [
        {"GITHUB_TOKEN": "hunter2", "GITHUB_APP_ID": "7", "GITHUB_PRIVATE_KEY": "hunter2"},
        {"GITHUB_APP_ID": "7"},
        {"GITHUB_PRIVATE_KEY": "hunter2"},
        {"GITHUB_APP_ID": "hunter2", "LOG_FORMAT": "xml"},
        {"GITHUB_TOKEN": "hunter2", "GITHUB_TOKEN_FILE": "token"},
        {"GITHUB_PRIVATE_KEY_FILE": "hunter2"},
        {"DATABASE_URL": "mysql://u:hunter2@db/bot"},
        {"DATABASE_URL": "sqlite:///:memory:"},
        {"GITHUB_API_URL": "https://u:hunter2@git.example"},
        {"GITHUB_API_URL": "https://git.example:hunter2"},
        {"PUBLIC_URL": "bot.example"},
        {"BUGZILLA_URL": "https://bugs.example/?api_key=hunter2"},
        {"BUGZILLA_API_KEY": "hunter2\nhunter3"},
        {"BUGZILLA_AUTH": "hunter2", "BUGZILLA_TRACKER_ID": "github"},
    ],
)
def test_an_error_names_the_variables_and_shows_no_secret(load, variables):
    with pytest.raises(SettingsError) as failure:
        load(**variables)

    assert all(f"PROWBOT_{name}" in str(failure.value) for name in variables)
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))


def test_code_can_override_or_ignore_the_environment(load):
    load(GITHUB_TOKEN="token", LOG_FORMAT="json")

    assert Settings(log_format="text").log_format == "text"
    assert Settings(log_format="text").github_token is not None
    assert Settings.of(webhook_secret="secret").github_token is None


def test_a_new_data_folder_is_private_and_one_that_cannot_be_made_is_named(tmp_path):
    Settings.of(data_dir=tmp_path / "data").make_data_dir()
    (tmp_path / "file").touch()

    assert (tmp_path / "data").stat().st_mode & 0o777 == 0o700
    with pytest.raises(SettingsError, match="PROWBOT_DATA_DIR: cannot make the folder"):
        Settings.of(data_dir=tmp_path / "file/data").make_data_dir()
