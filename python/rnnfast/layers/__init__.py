"""The recurrent layers. Users import them from `rnnfast`; the other names are for its packages."""

from rnnfast.layers._arguments import Call as Call
from rnnfast.layers._arguments import Wanted as Wanted
from rnnfast.layers._cell_class import Cell
from rnnfast.layers._cell_class import SavedCell as SavedCell
from rnnfast.layers._cells import CELLS as CELLS
from rnnfast.layers._cells import GRU, LSTM, RHN, RNN, HighwayLSTM, ResidualLSTM
from rnnfast.layers._compiled import CELLS_ARRAY as CELLS_ARRAY
from rnnfast.layers._compiled import INPUT_ARRAY as INPUT_ARRAY
from rnnfast.layers._compiled import OUTPUT_ARRAY as OUTPUT_ARRAY
from rnnfast.layers._docs import CELL_SECTIONS as CELL_SECTIONS
from rnnfast.layers._graph_layer import GRAPHS as GRAPHS
from rnnfast.layers._graph_layer import GraphLayer as GraphLayer
from rnnfast.layers._graph_layer import described as described
from rnnfast.layers._initial import layer_of as layer_of
from rnnfast.layers._options import MAX_LAYERS as MAX_LAYERS
from rnnfast.layers._recurrent import Recurrent as Recurrent
from rnnfast.layers._scan import Scan as Scan
from rnnfast.layers._scan import scan
from rnnfast.layers._segments import checked_interval as checked_interval

__all__ = ["GRU", "LSTM", "RHN", "RNN", "Cell", "HighwayLSTM", "ResidualLSTM", "scan"]
