"""Cluster-GCN, and the partition that it shares with GNNAutoScale."""

from .method import ClusterGcn

__all__ = ["ClusterGcn"]
