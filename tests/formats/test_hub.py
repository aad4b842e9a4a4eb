"""Hub ids, against a mock of the Hub on loopback."""

import json
import shutil
import time

import huggingface_hub
import pytest
from huggingface_hub import constants

import bytemill
from bytemill import Error
from tests.formats.small import tekken_json, tokenizer_json

MAIN = "/me/model/resolve/main"
CONFIG = b'{"eos_token": "<end>", "added_tokens_decoder": {}}'


@pytest.fixture
def hub(server, tmp_path, monkeypatch):
    """The mock, with a repository, as the only Hub that the client knows. `hub.waits` has its pauses."""
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", server.url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setenv("BYTEMILL_CACHE", str(tmp_path / "ours"))
    server.waits = []
    monkeypatch.setattr(time, "sleep", server.waits.append)
    server.files |= {f"{MAIN}/tokenizer.json": tokenizer_json(), f"{MAIN}/tokenizer_config.json": CONFIG}
    return server


@pytest.fixture(params=[429, 500, 503, "offline"])
def outage(request, hub, monkeypatch):
    """Call it to start one."""
    if request.param == "offline":
        return lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return lambda: hub.failing.update({"/": request.param})


def test_what_was_loaded_once_loads_in_an_outage(hub, outage, tmp_path):
    inner = "additional_chat_templates/rag.jinja"
    hub.files["/me/model/resolve/old/tekken.json"] = tekken_json()
    hub.files[f"{MAIN}/chat_template.json"] = b'{"chat_template": "{{ 1 }}"}'
    hub.files |= {
        f"{MAIN}/inner/tokenizer.json": tokenizer_json(),
        f"{MAIN}/inner/{inner}": b"{{ documents }}",
    }
    listing = [{"type": "file", "path": f"inner/{inner}", "size": 15, "oid": "0"}]
    hub.files["/api/models/me/model/tree/main/inner%2Fadditional_chat_templates"] = json.dumps(
        listing
    ).encode()
    for _ in ("from the Hub", "from the cache"):
        for name in ("me/model", "transformers:me/model"):
            tokenizer = bytemill.load(name)
            assert (tokenizer.eos_id, tokenizer.spec.roles.chat_template) == (260, "{{ 1 }}")
        assert bytemill.load("me/model", revision="old").encode_list("ab") == [276]
        assert b"{{ documents }}" in bytemill.load("hf://me/model/inner").spec.extras
        outage()
    assert not hub.waits and not list(tmp_path.glob("hub/*/.no_exist"))


def test_a_cache_that_another_program_filled(hub, outage):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        snapshot = huggingface_hub.hf_hub_download("me/model", name).removesuffix(name)
    with pytest.raises(huggingface_hub.errors.EntryNotFoundError):
        huggingface_hub.hf_hub_download("me/model", "config.json")
    outage()
    assert bytemill.load("me/model").eos_id == 260 and not hub.waits
    # Now nothing says whether there is a config.json, which could name another class.
    shutil.rmtree(snapshot + "../../.no_exist")
    with pytest.raises(Error, match=r"config\.json could not be fetched.*or load .*snapshots"):
        bytemill.load("me/model")


def test_a_limit_on_the_api_alone(hub):
    hub.failing["/api/"] = 429
    huggingface_hub.hf_hub_download("me/model", "tokenizer.json")
    assert bytemill.load("me/model").eos_id == 260 and not hub.waits


def test_a_later_load_asks_only_for_the_commit(hub):
    bytemill.load("me/model")
    hub.requests.clear()
    assert bytemill.load("me/model").spec.roles.chat_template is None
    assert hub.requests == [f"{MAIN}/tokenizer.json"]
    hub.commit, hub.files[f"{MAIN}/chat_template.jinja"] = 2, b"{{ 2 }}"
    assert bytemill.load("me/model").spec.roles.chat_template == "{{ 2 }}"


def test_a_file_that_could_not_be_fetched_is_not_taken_for_absent(hub):
    hub.failing["tokenizer_config.json"] = 503
    for _ in ("nothing is cached", "tokenizer.json is"):
        with pytest.raises(Error, match=r"tokenizer_config\.json could not be fetched.*status 503"):
            bytemill.load("me/model")


def test_a_repository_that_is_not_there(hub):
    with pytest.raises(Error, match="me/nothing: no such file or folder.*no such repository"):
        bytemill.load("me/nothing")
