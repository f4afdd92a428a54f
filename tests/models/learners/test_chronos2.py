import hashlib
import json
import os
import subprocess
import sys
from datetime import date

import numpy as np
import pytest

from tests import loopback
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.models.interface import FitError, Future, Market, Task
from tourcast_dagster.models.learners.chronos2 import CHRONOS2, ChronosOptions

DEMAND = 1000 + 300 * np.sin(np.arange(108) * np.pi / 6)


@pytest.fixture(scope="module")
def weights_directory(tmp_path_factory):
    """A tiny Chronos-2 with random weights."""
    chronos2 = pytest.importorskip("chronos.chronos2", reason="the `neural` extra is not installed")
    forecasting = {
        "context_length": 256,
        "input_patch_size": 8,
        "input_patch_stride": 8,
        "output_patch_size": 8,
        "max_output_patches": 8,
        "use_reg_token": True,
        "quantiles": [level / 10 for level in range(1, 10)],
    }
    config = chronos2.Chronos2CoreConfig(
        d_model=16, eos_token_id=0, d_kv=4, d_ff=16, num_layers=1, num_heads=2, chronos_config=forecasting
    )
    path = tmp_path_factory.mktemp("weights")
    chronos2.Chronos2Model(config).save_pretrained(path)
    return path


def build_market(values, horizon=12, name="m"):
    return Market(name, Series(Frequency.MONTH, date(2010, 1, 1), values), horizon, np.zeros(len(values), bool))


def forecast_markets(*markets, **options):
    fits = CHRONOS2.fit(Task(markets, ChronosOptions(**options)))
    return {name: fit.predict(Future()) for name, fit in fits.items()}


def test_the_forecast_is_the_librarys_median_and_prints_nothing(weights_directory, capfd):
    from chronos import Chronos2Pipeline

    values = forecast_markets(build_market(DEMAND), folder=weights_directory)["m"]
    assert capfd.readouterr() == ("", "")
    quantiles = Chronos2Pipeline.from_pretrained(weights_directory).predict([DEMAND], 12)[0]
    assert values == pytest.approx(quantiles[0, 4].numpy(), rel=1e-4)


@pytest.mark.filterwarnings("error::UserWarning")
def test_other_markets_do_not_change_a_forecast(weights_directory):
    with_gaps = np.where(np.arange(108) % 7 == 1, np.nan, DEMAND)
    others = (
        build_market(np.zeros(5), name="zero"),
        build_market(with_gaps, 200, "stale"),
        build_market(DEMAND[:1], name="new"),
    )
    results = forecast_markets(build_market(DEMAND * 1e6), *others, folder=weights_directory)
    assert results["m"] == pytest.approx(
        forecast_markets(build_market(DEMAND), folder=weights_directory)["m"] * 1e6, rel=1e-4
    )
    assert (results["zero"] == 0).all()
    assert results["stale"].shape == (200,)
    assert np.isfinite([*results["stale"], *results["new"]]).all()


def test_missing_or_corrupt_weights_raise_a_fit_error(weights_directory, tmp_path):
    with pytest.raises(FitError, match=r"absent has no config\.json"):
        forecast_markets(build_market(DEMAND), folder=tmp_path / "absent")
    (tmp_path / "config.json").write_bytes((weights_directory / "config.json").read_bytes())
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(FitError, match="cannot be loaded"):
        forecast_markets(build_market(DEMAND), folder=tmp_path)


LOAD_BY_NAME = """
from tourcast_dagster.models.learners.chronos2 import _load_pipeline

print(type(_load_pipeline("tiny/chronos", None)).__name__)
_load_pipeline.cache_clear()
print(type(_load_pipeline("tiny/chronos", None)).__name__)
print(_load_pipeline("tiny/absent", None))
print(_load_pipeline("tiny/offline", None, offline=True))
"""


def serve_hub_api(server, weights_directory):
    commit, listing = "c" * 40, []
    for path in (weights_directory / "config.json", weights_directory / "model.safetensors"):
        body = path.read_bytes()
        digest = hashlib.sha1(body).hexdigest()
        headers = {"X-Repo-Commit": commit, "ETag": digest, "Content-Length": len(body)}
        server.add_route(f"{commit}/{path.name}", loopback.StubResponse(body, headers=headers))
        listing.append({"type": "file", "path": path.name, "size": len(body), "oid": digest})
    server.add_route("/api/models/tiny/chronos", json.dumps({"id": "tiny/chronos", "sha": commit}).encode())
    server.add_route("/api/models/tiny/chronos/tree", json.dumps(listing).encode())


def test_a_named_model_is_downloaded_once_quietly_and_without_telemetry(weights_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(loopback._Handler, "do_HEAD", loopback._Handler.do_GET, raising=False)
    with loopback.StubServer() as server:
        serve_hub_api(server, weights_directory)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        run = subprocess.run([sys.executable, "-c", LOAD_BY_NAME], env=environment, capture_output=True, text=True)
    assert run.stderr == ""
    first, second, absent, offline = run.stdout.splitlines()
    assert first == second == "Chronos2Pipeline"
    assert "tiny/absent cannot be loaded" in absent
    assert "tiny/offline cannot be loaded" in offline
    assert not any("tiny/offline" in request.path for request in server.requests)
    assert sum(request.path.endswith("chronos/revision/main") for request in server.requests) == 1
    assert not any("torch/" in request.headers["User-Agent"] for request in server.requests)


def test_the_real_weights_continue_a_season():
    hub = pytest.importorskip("huggingface_hub", reason="the `neural` extra is not installed")
    if not isinstance(hub.try_to_load_from_cache("amazon/chronos-2", "model.safetensors"), str):
        pytest.skip("the weights are not on this computer, and tests download nothing: run the `chronos2` model once")
    assert forecast_markets(build_market(DEMAND[:96]))["m"] == pytest.approx(DEMAND[96:], rel=0.03)
