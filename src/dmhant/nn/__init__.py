"""Layers, as ordinary PyTorch modules. Shapes use the letters defined in `dmhant.data.batches`."""

from dmhant.nn.attention import Positions, SelfAttention
from dmhant.nn.channels import ChannelAttention, SelfGate
from dmhant.nn.drop import DropMessage, Dropout
from dmhant.nn.fusion import GatedFusion
from dmhant.nn.gcn import GCN
from dmhant.nn.hant import HypergraphAttention, SequentialHANT
from dmhant.nn.hypergraph import SlicedHypergraph, TimeSlices
from dmhant.nn.output import Output, lookup
from dmhant.ops import Graph

__all__ = [
    "GCN",
    "ChannelAttention",
    "DropMessage",
    "Dropout",
    "GatedFusion",
    "Graph",
    "HypergraphAttention",
    "Output",
    "Positions",
    "SelfAttention",
    "SelfGate",
    "SequentialHANT",
    "SlicedHypergraph",
    "TimeSlices",
    "lookup",
]
