"""Tells whoever connects whether this node serves, and nothing else."""

import asyncio
import socket

from ..broker.node import Node


async def answer_health_checks(node: Node, descriptor: int) -> None:
    """The answer comes from the node's own loop, so one that hangs gives none."""

    def answer(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        is_fenced = node.broker is not None and not node.image.is_active(node.config.node_id)
        writer.write(b"fenced" if is_fenced else b"well")
        writer.close()

    await asyncio.start_server(answer, sock=socket.socket(fileno=descriptor))
