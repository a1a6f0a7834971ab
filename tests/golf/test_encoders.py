import numpy as np
import pytest
from scipy import linalg
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import shortmem
from shortmem.learning.golf import symbols

LOCK = "standard-lock:horizon=4,actions=4"


def state_part(observations):
    return observations @ linalg.hadamard(8)[:, :3]


def state(observations):
    return state_part(observations).argmax(axis=1)


def learn(encoder, **options):
    return shortmem.learn(LOCK, method="golf", window=0, episodes=3000, encoder=encoder, **options)


@pytest.mark.parametrize("encoder", [state, state_part, Normalizer()])
def test_code_is_not_saved_and_must_be_given_again(encoder, tmp_path):
    assert learn(encoder, out=tmp_path / "p.npz").value >= 0.99
    with pytest.raises(shortmem.InputError, match=r"load_policy\(path, features="):
        shortmem.load_policy(tmp_path / "p.npz")
    policy = shortmem.load_policy(tmp_path / "p.npz", features=encoder)
    assert shortmem.evaluate(LOCK, policy).value >= 0.99


def test_the_policy_sees_nothing_but_what_the_encoder_gives():
    assert learn(lambda observations: np.zeros(len(observations), int)).value < 0.1


@pytest.mark.parametrize("encoder", [PCA(7), make_pipeline(StandardScaler(), PCA(7))])
def test_an_affine_transformer_is_saved_as_its_matrix(encoder, tmp_path):
    learn(encoder, out=tmp_path / "p.npz")
    assert shortmem.evaluate(LOCK, tmp_path / "p.npz").value >= 0.99


@pytest.mark.parametrize("clusterer", [KMeans(3), AgglomerativeClustering(3)])
def test_a_clusterer_proposes_cuts_and_is_not_needed_to_load(clusterer, tmp_path, monkeypatch):
    monkeypatch.setattr(symbols, "blind_cuts", lambda *_: [])
    monkeypatch.setattr(symbols, "guided_cut", lambda *_: None)
    monkeypatch.setattr(symbols, "plain_groups", lambda *_: None)
    assert learn(None).value < 0.1
    learn(clusterer, out=tmp_path / "p.npz")
    assert shortmem.evaluate(LOCK, tmp_path / "p.npz").value >= 0.99


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (Ridge(), "cannot use Ridge"),
        (KMeans, "cannot use KMeans"),
        ("kmeans", "cannot use str"),
        (PCA(100), "PCA failed"),
        (lambda observations: observations[0], "must return as many"),
        (lambda observations: observations * np.nan, "finite"),
        (lambda observations: -np.ones(len(observations), int), "whole numbers from 0"),
    ],
)
def test_an_unusable_encoder_is_refused(encoder, message):
    with pytest.raises(shortmem.InputError, match=message):
        learn(encoder)
