import pytest

from tests.support.http import http_server


@pytest.mark.parametrize("reference", ["${SLACK_OF_THE_DAEMON}", "${file:slack}"])
async def test_reading_and_responding_need_no_channels_secret(rig, monkeypatch, reference):
    def provide(url):
        monkeypatch.setenv("SLACK_OF_THE_DAEMON", url)
        (rig.folder / "slack").write_text(url)

    with http_server() as slack:
        rig.config["alerts"]["slack"] = {"webhook_url": reference}
        rig.configure(metrics=["recall@3"])
        provide(slack.url)
        await rig.run(days=4)
        rig.lose_documents(10)
        await rig.run()

        monkeypatch.delenv("SLACK_OF_THE_DAEMON")
        (rig.folder / "slack").unlink()
        assert "quality_drop" in rig.command("status").stdout
        assert "recall@3" in rig.command("show", "latest").stdout
        assert "locker" in rig.command("export").stdout
        rig.command("silence", "--for", "1h")
        assert "the next `run` will tell" in rig.command("accept", "--reason", "smaller index").stderr
        assert "alerts.slack.webhook_url" in rig.command("run", expect=2).stderr

        provide(slack.url)
        await rig.run()
    assert [event for _, event in rig.messages] == ["opened", "accepted"]
    assert "ACCEPTED" in slack.requests[-1].json["text"]
