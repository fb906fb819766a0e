"""diffrax's `SaveAt`: which times a solve saves at, and how its slots become `ts` and `ys`."""

from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ._dense import Interpolation, node_times
from ._trajectory import SUCCESS, Outcome, Trajectory

SAVES_STATE = diffrax.SubSaveAt(t1=True).fn


class Saved(NamedTuple):
    outcome: Outcome
    ts: Any
    ys: Any
    interpolation: Interpolation | None


def is_sub(x: Any) -> bool:
    return isinstance(x, diffrax.SubSaveAt)


def _given_times(sub: diffrax.SubSaveAt, path: Trajectory) -> Array:
    """Those of `t0` and `ts`, checked as diffrax checks them."""
    times = [path.t0[None] if sub.t0 else jnp.zeros(0, path.t0.dtype)]
    if sub.ts is not None:
        ts, sign = jnp.asarray(sub.ts, path.time_dtype).astype(path.t0.dtype), path.direction
        rising, falling = jnp.all(ts[1:] >= ts[:-1]), jnp.all(ts[1:] <= ts[:-1])
        outside = jnp.any((sign * ts[:1] < sign * path.t0) | (sign * ts[-1:] > sign * path.t1))
        path.require(jnp.where(sign > 0, rising, falling), "saveat.ts must be increasing or decreasing.")
        path.require(~outside, "saveat.ts must lie between t0 and t1.")
        times.append(ts)
    return jnp.concatenate(times)


def _finish(sub: diffrax.SubSaveAt, path: Trajectory, args: Any, times: Array, states: Array, count: Array) -> Any:
    """`ts` and `ys`, of which the first `count` are kept, and the others are infinity."""
    kept = jnp.arange(len(times)) < count
    if sub.fn is SAVES_STATE:
        ys = path.layout.unflatten(states)
    else:
        ts = jnp.where(kept, times, path.t0).astype(path.time_dtype)
        ys = jax.vmap(lambda t, y: sub.fn(t, path.layout.unflatten(y), args))(
            ts, jnp.where(kept[:, None], states, path.y0)
        )

    def padded(x: Array) -> Array:
        return jnp.where(kept.reshape(-1, *[1] * (x.ndim - 1)), x, jnp.full((), jnp.inf).astype(x.dtype))

    return padded(times.astype(path.time_dtype)), jax.tree.map(padded, ys)


def _ending(times: Array, states: Array, place: Array, t_end: Array, y_end: Array) -> tuple[Array, Array]:
    there = jnp.arange(len(times)) == place
    return jnp.where(there, t_end, times), jnp.where(there[:, None], y_end, states)


def _save_directly(sub: diffrax.SubSaveAt, path: Trajectory, args: Any) -> tuple[Outcome, Any]:
    """The slots of the solve are the result, so XLA needs no second buffer."""
    times = _given_times(sub, path)
    given, events = len(times), bool(path.crossings)
    if given == 0:
        outcome = path.solve(times, False)
        ends = outcome.t_end[None][: int(sub.t1)], outcome.y_end[None][: int(sub.t1)]
        return outcome, _finish(sub, path, args, *ends, jnp.array(1))
    if sub.t1:
        # As a slot, the end needs no gradient of its own. With an event, that slot only makes room.
        times = jnp.append(times, times[-1] if events else path.t1)
    outcome = path.solve(times, False)
    states = path.system.moving_with_times(outcome.slots, times, path.t0, path.y0)
    count = jnp.minimum(outcome.written, given)
    if sub.t1 and events:
        times, states = _ending(times, states, count, outcome.t_end, outcome.y_end)
    elif sub.t1:
        place = jnp.where(outcome.status == SUCCESS, -1, count)
        times, states = _ending(times, states, place, *jax.lax.stop_gradient((outcome.t_end, outcome.y_end)))
    return outcome, _finish(sub, path, args, times, states, count + sub.t1)


def _solve_at(lists: list[Array], path: Trajectory, on_steps: Outcome | None) -> tuple[Outcome, list[Array]]:
    """The states at several lists of times, from one solve at them all."""
    times = jax.lax.stop_gradient(jnp.concatenate(lists))
    order = jnp.argsort(path.direction * times)
    if on_steps is None:
        outcome = path.solve(times[order], False)
        slots = outcome.slots
    else:
        outcome, slots = on_steps, path.solve_again(times[order], on_steps.t_end)
    return outcome, jnp.split(slots[jnp.argsort(order)], np.cumsum([len(x) for x in lists])[:-1])


def _merge(sub: diffrax.SubSaveAt, path: Trajectory, outcome: Outcome, args: Any, times: Array, states: Array) -> Any:
    """`times` are those that were given, and then the ends of every `sub.steps`-th step."""
    every = sub.steps
    given = len(times) - (path.max_steps // every if every else 0)
    if given:
        moved = path.system.moving_with_times(states[:given], times[:given], path.t0, path.y0)
        states = jnp.concatenate([moved, states[given:]])
    # The last step is left to the end state, which moves with t1 or the event.
    steps_before_last = every * jnp.arange(1, len(times) - given + 1) < outcome.accepted
    kept = jnp.concatenate([~jnp.isnan(states[:given, 0]), steps_before_last])
    order = jnp.argsort(jnp.where(kept, path.direction * jax.lax.stop_gradient(times), jnp.inf))
    times, states, count = times[order], states[order], kept.sum()
    if sub.t1 and (not every or path.max_steps % every):
        times, states = jnp.append(times, path.t0), jnp.concatenate([states, path.y0[None]])
    ends = jnp.where(outcome.accepted % every == 0, outcome.accepted > 0, sub.t1) if every else sub.t1
    if every or sub.t1:
        times, states = _ending(times, states, count, outcome.t_end, outcome.y_end)
    return _finish(sub, path, args, times, states, count + ends)


def save(saveat: diffrax.SaveAt, path: Trajectory, args: Any) -> Saved:
    """Steps and dense output take two solves: one finds the steps, and one saves at their times."""
    subs, structure = jax.tree.flatten(saveat.subs, is_leaf=is_sub)
    interpolation = None
    needs_steps = saveat.dense or any(sub.steps for sub in subs)
    if len(subs) == 1 and not needs_steps:
        outcome, only = _save_directly(subs[0], path, args)
        results = [only]
    else:
        lists = [_given_times(sub, path) for sub in subs]
        first, nodes = None, jnp.zeros(0, path.t0.dtype)
        if needs_steps:
            first = path.solve(path.t0[None], True)
            ends = jax.lax.stop_gradient(jnp.append(path.t0, first.step_times))
            nodes = node_times(ends, path.solver.degree) if saveat.dense else nodes
            lists = [
                jnp.append(x, ends[sub.steps :: sub.steps]) if sub.steps else x
                for x, sub in zip(lists, subs, strict=True)
            ]
        outcome, (*states, values) = _solve_at([*lists, nodes], path, first)
        results = [_merge(sub, path, outcome, args, *own) for sub, *own in zip(subs, lists, states, strict=True)]
        if saveat.dense:
            values = path.system.moving_with_times(values, nodes, path.t0, path.y0)
            interpolation = Interpolation(ends, outcome.accepted, values, path.layout, path.solver.degree)
    ts, ys = (jax.tree.unflatten(structure, [result[n] for result in results]) for n in (0, 1))
    return Saved(outcome, ts, ys, interpolation)
