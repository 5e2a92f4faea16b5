"""Panels and labs, without a browser."""

import asyncio
import gc
import tracemalloc

import numpy as np
import pytest
from oracles import same_parameters

from rbm_nb import RBM

ipywidgets = pytest.importorskip("ipywidgets")

from rbm_nb.base import monitor  # noqa: E402
from rbm_nb.base.panels import Curves, Picture, frame  # noqa: E402
from rbm_nb.base.plots import tile  # noqa: E402


def open_widgets():
    return len(ipywidgets.widgets.widget._instances)


@pytest.fixture
def lab(rows):
    made = RBM(4, random_state=0, learning_rate=0.1).lab(rows)
    yield made
    made.close()


@pytest.mark.parametrize("image_shape", [None, (3, 4)])
def test_drawing_frames_changes_no_weight_and_leaves_only_a_picture(rows, monkeypatch, image_shape):
    outputs = []

    class Handle:
        def update(self, data, **_):
            outputs.append(data)

    def fit(**options):
        rbm = RBM(4, epochs=300, random_state=0, image_shape=image_shape)
        return rbm.fit(rows, validation=rows, **options)

    monkeypatch.setattr(monitor, "_kernel", object)
    monkeypatch.setattr("IPython.display.display", lambda *_, **__: Handle())
    before = open_widgets()
    assert same_parameters(fit(monitor=True), fit())
    assert [set(output) for output in outputs] == [{"image/png", "text/plain"}]
    assert open_widgets() == before


@pytest.mark.slow
def test_memory_is_flat_over_many_frames(lab):
    def memory_after(frames):
        for index in range(frames):
            lab.step(2)
            if index % 10 == 0:
                lab.reset()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], open_widgets()

    tracemalloc.start()
    (early, widgets), (late, widgets_later) = memory_after(31), memory_after(31)
    tracemalloc.stop()
    assert late - early < 1e6 and widgets_later == widgets  # one frame is 1.9 MB of pixels


def test_showing_a_lab_again_releases_the_old_one(rows):
    counts = []
    for _ in range(4):
        data, _ = RBM(2).lab(rows)._repr_mimebundle_()
        counts.append(open_widgets())
    assert len(set(counts)) == 1 and "JupyterLab" in data["text/plain"]


def test_controls_act_on_the_run_and_survive_a_reset(lab):
    lab.step()
    lab.widgets["rate"].value, lab.widgets["steps"].value = 0.003, 10
    assert [label for _, label in lab.run.marks] == ["rate 0.003", "Gibbs steps 10"]
    for _ in range(2):
        lab.step(1)
        assert lab.run.learner.dials["learning_rate"] == 0.003
        assert lab.run.learner.estimator.steps == 10
        lab.reset()
    assert lab.run.steps == 0


def test_play_trains_in_the_background_until_paused(lab):
    async def session():
        lab.play()
        lab.play()  # a second press must not start a second loop
        while lab.run.steps < 100:
            await asyncio.sleep(0.01)
        lab.pause()
        paused_at = lab.run.steps
        await asyncio.sleep(0.3)
        return lab.run.steps - paused_at

    assert asyncio.run(session()) == 0


def test_an_earlier_run_and_a_mark_show_on_the_curves(lab):
    curves = Curves("$x^{", ["reconstruction_error"], "<b>")
    run = lab.run.advance(200)
    pictures = [curves.draw(run), curves.draw(run)]
    run.mark("$ changed_{")
    pictures.append(curves.draw(run))
    curves.remember(run, "$ earlier_{ $")
    pictures.append(curves.draw(run))
    assert pictures[0] == pictures[1] != pictures[2] != pictures[3]


def test_a_picture_uses_one_scale_for_all_its_tiles(lab):
    mosaic = tile(np.array([[1.0] * 4, [-0.5] * 4]), (2, 2))
    assert np.isnan(mosaic[:, 2]).all() and mosaic.shape == (2, 5)
    image = frame([Picture("", lambda _: mosaic, limits=None)], lab.run)
    assert (image.getpixel((60, 100))[0], image.getpixel((340, 100))[0]) == (255, 63)
