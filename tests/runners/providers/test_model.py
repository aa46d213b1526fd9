import pytest

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.yaml.documents import read_document
from evalledger.runners.providers import Model, Usage


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "model.yaml").write_text(text)
        return read_document(tmp_path / "model.yaml", Model)

    return read


def test_params_keep_their_types_and_ids_stay_text(read):
    model = read("api: openai-chat\nmodel: 1.10\nparams: {seed: 7, stop: ['7'], stream: false}")
    assert (model.model, model.params) == ("1.10", {"seed": 7, "stop": ["7"], "stream": False})
    assert model.address()["url"] == "https://api.openai.com"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("api_key_env: sk-canary-123", "never the key"),
        ("api_key_env: gsk_canary0123456789abcdefghijklmn", "never the key"),
        ("base_url: me:canary@127.0.0.1/v1", "http://"),
        ("base_url: 127.0.0.1:8080/v1", "http://"),
        ("base_url: http://127.0.0.1:99999/v1?key=canary", "http://"),
        ("base_url: http://${canary-123}/v1", "NAME"),
        ("params: {a: '${gsk_canary0123456789abcdefghijklmn}'}", "never the key"),
        ("base_url: http://me:canary@127.0.0.1\napi_key_env: KEY", "keep one"),
        ('headers: {api-key: "canary\\nx: y"}', "one line"),
        ("headers: {api-key: '${canary-123}'}", "NAME"),
        ("headers: {Content-Length: 3}", "set by evalledger"),
        ("params: {stream: true}", "stream"),
        ("params: {messages: []}", "messages"),
        ("params: {n: 3}", "repeats"),
        ("timeout: 0", "timeout"),
        ("prices: {input: -1, output: 1}", "input"),
        ("script: replies.yaml", "only for"),
    ],
)
def test_a_bad_setting_is_refused_without_repeating_a_credential(read, line, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        read(f"api: openai-chat\nmodel: m\n{line}")
    assert "canary" not in str(refusal.value)


@pytest.mark.parametrize(("api", "field"), [("openai-chat", "model"), ("scripted", "script")])
def test_each_api_needs_its_field(read, api, field):
    with pytest.raises(BadInput, match=f"needs `{field}`"):
        read(f"api: {api}")


def test_the_address_holds_names_and_no_values():
    url = "http://me:canary@127.0.0.1:81/canary/?key=canary&canary#canary"
    model = Model(api="openai-chat", model="m", base_url=url, headers={"X-Key": "canary"})
    assert model.address() == {
        "api": "openai-chat",
        "url": "http://127.0.0.1:81",
        "headers": ["X-Key"],
        "api_key_env": None,
    }
    assert "canary" not in repr(model)


def test_cost():
    def cost(usage, **prices):
        return Model(api="openai-chat", model="m", prices=prices or None).cost(usage)

    usage = Usage(1_000_000, 500_000, 250_000)
    assert cost(usage, input=2, output=8) == 2 + 4
    assert cost(usage, input=2, output=8, cached_input=0) == 1.5 + 4
    assert cost(usage) is None
    assert cost(Usage(10, None), input=2, output=8) is None
