"""The policies for sb3-contrib's RecurrentPPO, against its own."""

import pytest
import torch
from torch.testing import assert_close

import rnnfast as rf

RecurrentPPO = pytest.importorskip("sb3_contrib").RecurrentPPO
policies = pytest.importorskip("rnnfast.torch.sb3")


def trained(policy):
    options = {"policy_kwargs": {"lstm_hidden_size": 8}, "n_steps": 64, "batch_size": 32}
    return RecurrentPPO(policy, "CartPole-v1", n_epochs=2, seed=0, device="cpu", **options).learn(
        64
    )


def test_training_follows_the_stock_policy_and_survives_saving(tmp_path):
    ours, stock = trained(policies.MlpLstmPolicy), trained("MlpLstmPolicy")
    assert ours.rollout_buffer.episode_starts.sum() > 1
    assert_close(ours.policy.state_dict(), stock.policy.state_dict(), atol=1e-5, rtol=0)

    ours.save(tmp_path / "model")
    loaded = RecurrentPPO.load(tmp_path / "model", ours.env, device="cpu")
    assert type(loaded.policy) is policies.MlpLstmPolicy
    assert type(loaded.policy.lstm_critic) is rf.torch.LSTM
    before = loaded.policy.lstm_actor.weight_hh_l0.clone()
    assert torch.equal(before, ours.policy.lstm_actor.weight_hh_l0)
    assert not torch.equal(loaded.learn(64).policy.lstm_actor.weight_hh_l0, before)


def test_a_cleanrl_agents_loop_is_one_call():
    lstm, hidden = torch.nn.LSTM(3, 8), torch.randn(5 * 4, 3)
    done, start = (torch.arange(20) % 7 == 0).float(), (torch.randn(1, 4, 8), torch.randn(1, 4, 8))
    state, steps = start, []
    for x, ended in zip(hidden.view(5, 4, 3), done.view(5, 4, 1), strict=True):
        y, state = lstm(x[None], tuple((1 - ended) * part for part in state))
        steps.append(y)
    found = rf.torch.convert(lstm)(hidden.view(5, 4, 3), start, resets=done.view(5, 4).bool())
    assert_close(found, (torch.cat(steps), state))
