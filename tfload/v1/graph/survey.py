"""How the nodes of a plan hang together, and which streams are split between consumers."""

import collections
from collections.abc import Iterable

import tensorflow as tf

from tfload.engine.map import subgraph
from tfload.engine.map.subgraph import Subgraph
from tfload.v1.graph import plan
from tfload.v1.graph.fallback import NotConvertible
from tfload.v1.lowering.stream import is_static


class Survey:
    def __init__(self, roots: Iterable[plan.Node], resolve: plan.Resolver) -> None:
        self._resolve = resolve
        self.cuts: dict[plan.Feed, Subgraph] = {}
        self.upstream: dict[plan.Node, list[plan.Node]] = {}
        self._uses: collections.Counter[plan.Node] = collections.Counter()
        for root in roots:
            self._visit(root, ())

    def _visit(self, node: plan.Node, below: tuple[plan.Node, ...]) -> None:
        if node in below:
            raise NotConvertible(f"the queue {plan.place_of(node)} feeds itself")
        if node in self.upstream:
            return
        if isinstance(node, plan.Queue):
            self.cuts.update({feed: subgraph.cut(feed.outputs, self._resolve) for feed in node.feeds})
            self.upstream[node] = [source for feed in node.feeds for _, source in self.takes(feed)]
        else:
            self.upstream[node] = [] if isinstance(node, plan.Counter | plan.Given) else [node.queue]
        for source in self.upstream[node]:
            self._uses[source] += 1
            self._visit(source, (*below, node))

    def takes(self, feed: plan.Feed) -> list[tuple[tf.Operation, plan.Node]]:
        return [(op, node) for op in self.cuts[feed].sources if (node := self._resolve(op))]

    def absorbed(self) -> set[tf.Operation]:
        """The takes that some feed runs."""
        return {op for feed in self.cuts for op, _ in self.takes(feed)}

    def also_used(self, node: plan.Node) -> None:
        """Count a consumer that is no part of the plan."""
        self._uses[node] += 1

    def is_shared(self, node: plan.Node) -> bool:
        return self._uses[node] > 1

    def twin_size(self, node: plan.Queue) -> int | None:
        """The size of its pool, if another queue shuffles with the same seeds, presumably to stay aligned with it."""
        pool = node.pool
        if pool is None or pool.seeds is None:
            return None
        pools = {queue: queue.pool for queue in self.upstream if isinstance(queue, plan.Queue) and queue.pool}
        twins = [queue for queue in pools if pools[queue].seeds == pool.seeds]
        if len(twins) < 2:
            return None
        return min(twin.shrunk_to or pool.least + 1 for twin in twins if pools[twin].least == pool.least)

    def shrunk_sizes(self) -> list[int | None]:
        """If lowering changes these, it has to be done again: an earlier twin has a larger pool than a later one."""
        return [queue.shrunk_to for queue in self.upstream if isinstance(queue, plan.Queue)]

    def has_leftovers(self, node: plan.Node) -> bool:
        """Whether a dequeue_many can come up short on this queue, and leave examples for another consumer."""
        drops = any(_drops(consumer) for consumer in self._consumers(node))
        return drops and self.is_shared(node) and any(map(_ends, self.above(node)))

    def require_no_lost_remainder(self, last: plan.Node | None = None) -> None:
        """Leftovers are exact only if no consumer runs ahead by itself. All that `last` takes ends together."""
        fed = {
            taken
            for node in self.upstream
            if isinstance(node, plan.Queue) and node is not last
            for taken in self.upstream[node]
        }
        for queue in filter(self.has_leftovers, self.upstream):
            if not fed.isdisjoint([queue, *self._consumers(queue)]) or not is_static(plan.specs_of(queue)):
                raise NotConvertible("it ends, and has a dequeue_many beside a consumer of another kind or size")

    def _consumers(self, queue: plan.Node) -> list[plan.Node]:
        return [node for node in self.upstream if getattr(node, "queue", None) is queue]

    def region(self, root: plan.Node) -> tuple[list[plan.Node], list[plan.Node]]:
        """The nodes that one Dataset for `root` runs itself, and the shared ones that it draws on."""
        own = [root]
        shared: list[plan.Node] = []
        for node in own:
            for source in self.upstream[node]:
                (shared if self.is_shared(source) else own).append(source)
        return own, list(dict.fromkeys(shared))

    def above(self, root: plan.Node) -> list[plan.Node]:
        nodes = [root]
        for node in nodes:
            nodes += [source for source in dict.fromkeys(self.upstream[node]) if source not in nodes]
        return nodes

    def cuts_above(self, root: plan.Node) -> list[Subgraph]:
        return [self.cuts[feed] for node in self.above(root) if isinstance(node, plan.Queue) for feed in node.feeds]

    def datasets_above(self, root: plan.Node) -> list[Subgraph]:
        return [dataset_graph(node.dataset) for node in self.above(root) if isinstance(node, plan.Given)]


def dataset_graph(dataset: tf.data.Dataset) -> Subgraph:
    return subgraph.cut([tf.data.experimental.to_variant(dataset)], lambda _: False)


def _drops(node: plan.Node) -> bool:
    return isinstance(node, plan.Batches) and not node.keep_short and node.sizes != (1,)


def _ends(node: plan.Node) -> bool:
    return isinstance(node, plan.Counter) or (isinstance(node, plan.Given) and not node.endless)
