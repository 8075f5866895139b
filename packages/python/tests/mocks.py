"""A user's tests, for `tether run -- pytest`. Only the recording may make a request."""

import anthropic
import requests
import responses
import vcr

ADDRESS = "https://api.anthropic.com/v1/messages"
MOCKED = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Mocked"}]}


def ask():
    request = {"max_tokens": 1000, "messages": [{"role": "user", "content": "Hi"}]}
    return anthropic.Anthropic().messages.create(model="sonnet", **request).content[0].text


def test_respx(respx_mock):
    respx_mock.post(ADDRESS).respond(json=MOCKED)
    assert ask() == "Mocked"


def test_pytest_httpx(httpx_mock):
    httpx_mock.add_response(url=ADDRESS, json=MOCKED)
    assert ask() == "Mocked"


@responses.activate
def test_responses():
    responses.post(ADDRESS, json=MOCKED)
    assert requests.post(ADDRESS).json() == MOCKED


def test_vcrpy(tmp_path):
    for plays in 0, 1:
        with vcr.use_cassette(tmp_path / "cassette.yaml") as cassette:
            assert (ask(), cassette.play_count) == ("Echo Hi", plays)
