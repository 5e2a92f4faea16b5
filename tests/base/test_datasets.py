"""The bundled sets against known facts, and downloads against a server on the loopback address."""

import gzip
import hashlib
import io
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from course import ROOT

from rbm_nb import datasets

PIXELS = np.random.default_rng(0).integers(256, size=(5, 784), dtype=np.uint8)
IMAGES = "train-images-idx3-ubyte.gz"


def test_the_votes_have_the_published_parties_and_gaps():
    house = datasets.house_votes()
    assert house.train.shape == (335, 16) and house.test.shape == (100, 16)
    votes, party = np.r_[house.train, house.test], np.r_[house.train_labels, house.test_labels]
    assert np.bincount(party).tolist() == [267, 168] and np.isnan(votes).sum() == 392
    assert set(votes[~np.isnan(votes)]) == {0, 1} and house.image_shape is None
    freeze = votes[:, house.columns.index("physician-fee-freeze")]
    assert np.nanmean(freeze[party == house.label_names.index("republican")]) > 0.95


def test_patches_are_dequantised_pieces_of_separate_regions():
    pieces, pictures = datasets.patches(6), datasets.photographs()
    assert np.array_equal(pieces.test, datasets.patches(6).test)
    assert np.std(pieces.train * 256 % 1) == pytest.approx(12**-0.5, rel=0.01)
    for label, name in enumerate(pieces.label_names):
        levels = np.round(pictures[name] * 255).astype(np.uint8)
        regions = np.hsplit(levels, [levels.shape[1] * 5 // 6])
        parts = pieces.train[pieces.train_labels == label], pieces.test[pieces.test_labels == label]
        for region, rows in zip(regions, parts, strict=True):
            windows = np.lib.stride_tricks.sliding_window_view(region, (6, 6)).reshape(-1, 36)
            known = set(map(bytes, windows))
            # Rounding to float32 very rarely carries a pixel up to the next level.
            assert np.mean([bytes(row) in known for row in (rows * 256).astype(np.uint8)]) > 0.99


@pytest.mark.parametrize("side", [0, 33, 8.0])
def test_a_bad_patch_size_is_refused(side):
    with pytest.raises(ValueError, match="from 1 to 32"):
        datasets.patches(side)


def test_cepstra_are_split_between_recordings():
    speech, sounds = datasets.spoken_digits(), datasets.cepstra()
    assert np.bincount(speech.labels).tolist() == [300] * 10
    assert np.array_equal(np.r_[sounds.train, sounds.test], speech.frames)
    assert len(sounds.train) in np.cumsum(speech.lengths) and sounds.train.dtype == np.float32
    assert set(sounds.test_labels[: speech.lengths[2500]]) == {speech.labels[2500]}


def test_words_belong_to_their_time():
    speeches = datasets.state_of_the_union()
    assert speeches.counts.shape == (len(speeches.years), len(set(speeches.vocabulary)))
    assert speeches.counts.sum(axis=1).min() > 50 and "the" not in speeches.vocabulary
    nuclear = speeches.counts[:, [speeches.vocabulary.index("nuclear")]].toarray().ravel()
    assert speeches.years[nuclear > 0].min() > 1944
    assert set(speeches.presidents[speeches.years == 1863]) == {"Abraham Lincoln"}


def test_the_skeleton_is_a_tree_that_matches_the_channels():
    motions = datasets.motion_capture()
    assert np.all(motions.parents < np.arange(len(motions.joints)))
    assert motions.joints[motions.parents[motions.joints.index("LeftFoot")]] == "LeftLeg"
    turning = [joint for joint in motions.joints if not joint.endswith("End")]
    assert list(motions.channels[3:]) == [f"{j} {axis}rotation" for j in turning for axis in "ZYX"]


def test_every_bundled_file_is_credited():
    notice = (ROOT / "NOTICE").read_text("utf-8")
    assert [path for path in ROOT.glob("rbm_nb/data/*") if path.name not in notice] == []


@pytest.mark.slow
def test_importing_the_package_does_not_import_pooch():
    script = "import sys, rbm_nb; assert 'pooch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.files.get(self.path[1:])
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"") + self.server.unsent))
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Serves tiny files in the real formats, and points all three fetchers at them."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.unsent = {}, 0
    server.address = f"http://127.0.0.1:{server.server_port}/"

    def publish(remote, content, packed):
        server.files[remote.name] = packed
        packed_md5, content_md5 = (hashlib.md5(data).hexdigest() for data in (packed, content))
        url = server.address + remote.name
        return replace(remote, url=url, packed_md5=packed_md5, content_md5=content_md5)

    train, test = (bytes(16) + rows.tobytes() for rows in (PIXELS[:3], PIXELS[3:]))
    idx = [train, bytes(8) + bytes([5, 0, 4]), test, bytes(8) + bytes([7, 2])]
    for table in ("_MNIST", "_FASHION"):
        pairs = zip(getattr(datasets, table), idx, strict=True)
        remotes = [publish(remote, data, gzip.compress(data, mtime=0)) for remote, data in pairs]
        monkeypatch.setattr(datasets, table, remotes)
    ratings, packed = b"1\t20\t3\t900\n2\t10\t5\t800\n", io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("ml-100k/u.data", ratings)
    movielens = publish(datasets._MOVIELENS, ratings, packed.getvalue())
    monkeypatch.setattr(datasets, "_MOVIELENS", movielens)
    monkeypatch.setenv("RBM_NB_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield server
        server.shutdown()


@pytest.mark.parametrize("fetch", [datasets.fetch_mnist, datasets.fetch_fashion_mnist])
def test_images_are_downloaded_once(server, fetch):
    fetch()
    server.files.clear()
    images = fetch()
    np.testing.assert_allclose(np.r_[images.train, images.test], PIXELS / 255, rtol=1e-6)
    assert images.train_labels.tolist() == [5, 0, 4] and images.test_labels.tolist() == [7, 2]


def test_ratings_are_read_from_the_archive(server):
    table = datasets.fetch_movielens()
    columns = np.c_[table.users, table.items, table.ratings, table.times]
    assert columns.tolist() == [[1, 20, 3, 900], [2, 10, 5, 800]]


@pytest.mark.parametrize("fault", ["absent", "wrong", "cut off"])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(server, tmp_path, fault):
    good = server.files[IMAGES]
    server.files[IMAGES] = {"absent": None, "wrong": b"<html>", "cut off": good[:-50]}[fault]
    server.unsent = 50 * (fault == "cut off")
    with pytest.raises(OSError, match="Could not download") as caught:
        datasets.fetch_mnist()
    assert server.address + IMAGES in str(caught.value)
    assert str(tmp_path / "cache/mnist" / IMAGES) in str(caught.value)
    assert list(tmp_path.glob("cache/mnist/*")) == []
    server.files[IMAGES], server.unsent = good, 0
    assert len(datasets.fetch_mnist().train) == 3


def test_with_no_connection_a_file_saved_as_the_error_says_is_used(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(OSError, match="save it as .*ml-100k.zip"):
        datasets.fetch_movielens()
    (tmp_path / "cache/movielens/ml-100k.zip").write_bytes(server.files["ml-100k.zip"])
    assert len(datasets.fetch_movielens().ratings) == 2


def test_a_folder_may_hold_recompressed_files_and_is_never_filled(server, tmp_path):
    with pytest.raises(FileNotFoundError, match=server.address + IMAGES):
        datasets.fetch_mnist(tmp_path)
    assert list(tmp_path.iterdir()) == []
    for name, packed in server.files.items():
        if name.endswith(".gz"):
            (tmp_path / name).write_bytes(gzip.compress(gzip.decompress(packed), 0))
    assert len(datasets.fetch_mnist(str(tmp_path)).test) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda packed: packed[:-30],
        lambda packed: b"",
        lambda packed: packed[:50] + b"??" + packed[52:],
        lambda packed: gzip.compress(b"another set"),
    ],
)
@pytest.mark.parametrize(
    "fetch, name", [(datasets.fetch_mnist, IMAGES), (datasets.fetch_movielens, "ml-100k.zip")]
)
def test_a_damaged_file_is_named(server, tmp_path, fetch, name, damage):
    (tmp_path / name).write_bytes(damage(server.files[name]))
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        fetch(tmp_path)
