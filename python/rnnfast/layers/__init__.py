"""The recurrent layers."""

from rnnfast.layers._cells import GRU, LSTM, RHN, RNN, HighwayLSTM, ResidualLSTM

__all__ = ["GRU", "LSTM", "RHN", "RNN", "HighwayLSTM", "ResidualLSTM"]
