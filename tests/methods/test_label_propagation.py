from dataclasses import replace

import numpy as np
import pytest
import torch

from bench.contract.support import Unsupported
from bench.methods.smoothed import Sgc
from bench.methods.yoso import SgcSmooth, Yoso, YosoSmooth
from bench.methods.yoso.method import ROUND_EPOCHS
from support.graphs import communities, dense_p, trainer_for

KINDS = [YosoSmooth, SgcSmooth]
EVERYONE = np.arange(240)


def outputs_after(kind, dataset, params, rounds=2, **settings):
    trainer = trainer_for(kind, dataset, params, dropout=0, **settings)
    for _ in range(rounds * ROUND_EPOCHS):
        trainer.train_epoch()
    with torch.no_grad():
        return trainer.method.predict(EVERYONE)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch_size", [None, 32])
def test_no_held_out_label_reaches_the_outputs(kind, batch_size):
    dataset = communities()
    is_train = np.isin(EVERYONE, dataset.node_splits["all"].train)

    def outputs(changed):
        labels = np.where(changed, (dataset.labels + 1) % 3, dataset.labels)
        return outputs_after(kind, replace(dataset, labels=labels), {}, batch_size=batch_size)

    usual = outputs(False)
    assert not is_train.all() and torch.equal(outputs(~is_train), usual)
    assert not torch.allclose(outputs(is_train), usual)


@pytest.mark.parametrize(("kind", "plain"), [(YosoSmooth, Yoso), (SgcSmooth, Sgc)])
def test_without_gain_it_is_the_plain_method(kind, plain):
    dataset = communities()
    assert torch.equal(outputs_after(kind, dataset, {"gain": 0}), outputs_after(plain, dataset, {}))


def test_the_outputs_move_by_the_smoothed_residuals():
    dataset = communities()
    still, moved = (
        outputs_after(SgcSmooth, dataset, {"gain": gain}, rounds=1, lr=1e-12) for gain in (0, 2)
    )
    train, residuals = dataset.node_splits["all"].train, np.zeros((240, 3))
    residuals[train] = (np.eye(3)[dataset.labels] - still.softmax(dim=1).numpy())[train]
    p = dense_p(trainer_for(Sgc, dataset).task.graph)
    np.testing.assert_allclose(moved - still, 2 * p @ p @ p @ residuals, atol=1e-5)


def test_a_shift_of_u_equals_the_dense_step_and_keeps_it_orthonormal():
    trainer = trainer_for(YosoSmooth, communities(), {"rank": 8})
    trainer.train_epoch()
    method = trainer.method

    def basis():
        return method.basis.rows_on_host(torch.arange(240), torch.eye(8)).double()

    c = 240**0.5 * method.h_hat.double()
    inverse = torch.linalg.inv(c.T @ c + 1e-3 * c.square().sum() / 3 * torch.eye(3))
    for _ in range(12):  # past a fold
        change = 0.3 * torch.randn(240, 3)
        q, triangle = torch.linalg.qr(basis() + change.double() @ inverse @ c.T)
        method.move_outputs(change)
        torch.testing.assert_close(basis(), q * triangle.diag().sign(), atol=1e-4, rtol=0)
    phi_u = method.basis.sensed()[: method.params.measurements]
    np.testing.assert_allclose(phi_u, method.phi @ basis().numpy(), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_marked_and_tuned_with_no_gain_among_the_choices(kind):
    method = trainer_for(kind, communities()).method
    assert "propagates labels" in kind.label and kind.role != "baseline"
    assert 0 in kind.search_space(method.params, method.graph)["gain"]
    with pytest.raises(Unsupported, match="protocol=inductive"):
        trainer_for(kind, communities(), protocol="inductive")
