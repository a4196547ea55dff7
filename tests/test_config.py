import pytest

from jaxseg import Config, JaxsegError


def test_a_config_survives_toml_even_from_windows(tmp_path):
    config = Config(data="scans é", classes=("a", "b"), frozen="all", window=(40.0, 400.0), learning_rate=1e-5)
    (tmp_path / "a.toml").write_text(config.to_toml(), encoding="utf-8-sig", newline="\r\n")
    assert Config.from_file(tmp_path / "a.toml") == config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", "Did you mean 'epochs'"),
        ('epochs = "3"', "Expected `int"),
        ("epochs = 0", "--epochs is 0"),
        ("learning_rate = nan", "--learning-rate is nan"),
        ("beta2 = 1", "less than 1"),
        ("epochs = ", "cannot be read as TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(JaxsegError, match=message):
        Config.from_file(tmp_path / "a.toml")
