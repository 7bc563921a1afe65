from harness_ext.adapters.response_cache import fingerprint


def test_only_a_folder_that_an_option_names_changes_the_fingerprint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unnamed, named = {"model_args": ""}, {"pretrained": "."}
    before = fingerprint(unnamed), fingerprint(named)
    (tmp_path / "config.json").write_text("{}")
    assert fingerprint(unnamed) == before[0]
    assert fingerprint(named) != before[1]
