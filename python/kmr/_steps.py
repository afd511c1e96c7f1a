"""Calls a step over a task's input, and finds the record or key of each exception."""

from __future__ import annotations

import inspect
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, starmap
from operator import length_hint
from typing import Any, Callable

from kmr._context import Send, Task
from kmr._faults import Failure, InvalidStep, can_reject, encode_fault, key_fields
from kmr._frames import Block, Input
from kmr._output import Output
from kmr._values import is_table, type_name

_RECORD_TYPES = (tuple, str, bytes, dict)


class Step:
    """A function or class of the user's that suits its role. A class is made here."""

    def __init__(
        self,
        target: Any,
        name: str,
        role: str,
        batch_size: int | None,
        whole_task: bool,
        rejects: int | None,
        takes_arrow: bool = False,
    ) -> None:
        self.is_mapper = role == "mapper"
        self.batch_size = batch_size
        self.whole_task = whole_task
        self.rejects = None if whole_task else rejects
        self.takes_arrow = takes_arrow
        self.function = _function_of(target, name)
        self._is_generator = inspect.isgeneratorfunction(self.function)

        signature = _signature(self.function)
        if whole_task:
            count, given = 1, "one argument, an iterator over the task's input"
        elif takes_arrow and self.is_mapper:
            count, given = 1, "one argument, a batch"
        elif takes_arrow:
            count, given = 2, "two arguments, a key and its batches"
            if _accepts(signature, 1):
                given += ", since one batch may hold only part of a group; take (key, batches), or set wholeTask: true"
        elif not self.is_mapper:
            count, given = 2, "two arguments, a key and its values"
        elif batch_size:
            count, given = 1, "one argument, a list of records"
        else:
            count, given = 2 if _required(signature) == 2 else 1, "a record, or with a pair's key and value"
        if not _accepts(signature, count):
            raise InvalidStep(f"{name} takes {signature}, but this {role} is called with {given}")
        self.takes_two = count == 2

    def outputs(self, arguments: Iterable[Any]) -> Iterable[Iterable[Any]]:
        """Calls the step with each argument, or pair of arguments, and gives iterators over all its records."""
        if self._is_generator:
            return starmap(self.function, arguments) if self.takes_two else map(self.function, arguments)
        return [self._returned(arguments)]

    def _returned(self, arguments: Iterable[Any]) -> Iterator[Any]:
        # `map` would take a StopIteration from the step for the end of the input. A generator makes it an error.
        function, takes_two = self.function, self.takes_two
        for argument in arguments:
            result = function(argument[0], argument[1]) if takes_two else function(argument)
            if result is None:
                continue
            # A table or a mapping would give only its columns' names or its keys, so the output must refuse it.
            if isinstance(result, _RECORD_TYPES) or (type(result) is not list and is_table(result)):
                yield result
                continue
            try:
                records = iter(result)
            except TypeError:
                # The output says what a step may give.
                records = iter((result,))
            yield from records


def _function_of(target: Any, name: str) -> Callable[..., Any]:
    if inspect.isclass(target):
        if not any("__call__" in vars(base) for base in target.__mro__):
            raise InvalidStep(f"{name} is a class with no __call__ method")
        if not _accepts(signature := _signature(target), 0):
            raise InvalidStep(f"{name} takes {signature}, but a class is made with no arguments")
        target = target()
    if not callable(target):
        raise InvalidStep(f"{name} is of type {type_name(target)}, but a step is a function or a class")
    function: Callable[..., Any] = target.__call__ if inspect.isfunction(type(target).__call__) else target
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidStep(f"{name} is async, but a step is a plain function; call asyncio.run inside one")
    return function


def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    # A decorator may supply arguments, so its own parameters count, unless it only passes them on.
    with suppress(TypeError, ValueError, NameError):
        if _required(outer := inspect.signature(function, follow_wrapped=False)):
            return outer
    with suppress(TypeError, ValueError, NameError):
        return inspect.signature(function)
    return None


def _required(signature: inspect.Signature | None) -> int:
    parameters = signature.parameters.values() if signature else ()
    return sum(each.kind <= each.POSITIONAL_OR_KEYWORD and each.default is each.empty for each in parameters)


def _accepts(signature: inspect.Signature | None, count: int) -> bool:
    try:
        return signature is None or signature.bind(*range(count)) is not None
    except TypeError:
        return False


def _pair(record: Any) -> Any:
    if type(record) is not tuple:
        raise TypeError(f"the mapper takes a key and a value, but this record is a {type_name(record)}, not a pair")
    return record


def _batch(block: Block, start: int, stop: int | None) -> Iterator[list[Any]]:
    """Yields one list, so that a record that cannot be prepared fails as the call would."""
    records = block.records[start:stop]
    yield records if block.prepare is None else list(map(block.prepare, records))


class Runner:
    """Runs one task. The position in the input is read from a list's iterator, and only when it is needed."""

    def __init__(self, step: Step, task: Task, source: Input, send: Send) -> None:
        self._step = step
        self._task = task
        self._source = source
        self._send = send
        self._output = Output(send, may_reject=step.rejects is not None)
        self._block: Block | None = None
        self._items: list[Any] = []
        self._cursor: Iterator[Any] = iter(())
        self._batches = 0
        self._rejected = 0
        self._abandoned = False
        self._input_error: Exception | None = None

    def run(self) -> None:
        """Raises `Failure` if the step fails."""
        if self._step.whole_task:
            self._call_once()
        elif self._step.batch_size:
            for block in self._source.blocks():
                self._block, self._cursor = block, iter(range(0, len(block.records), self._step.batch_size))
                for start in self._cursor:
                    self._call_batch(block, start, min(start + self._step.batch_size, len(block.records)))
                self._stop_if_abandoned()
        else:
            for arguments in self._runs():
                self._call_each(arguments)
        self._stop_if_abandoned()
        self._source.skip()
        self._output.finish()
        self._task.finish()

    def progress(self) -> object:
        """Returns something that changes whenever the step reads, yields or counts. Any thread may call it."""
        unread = length_hint(self._cursor), sum(map(length_hint, self._source.value_cursors))
        return self._source.frames_read, unread, self._batches, self._output.progress(), self._task.times_counted

    def abandon(self) -> None:
        """Makes sure that a forked child does not go on to call the step with its parent's records."""
        self._abandoned = True
        self._task.close()
        deque(self._cursor, maxlen=0)

    def _stop_if_abandoned(self) -> None:
        if self._abandoned:
            raise SystemExit(0)

    def _runs(self) -> Iterator[Iterator[Any]]:
        """Yields iterators over records or groups, which all move the cursor."""
        if not self._step.is_mapper:
            for keys, values in self._source.groups():
                self._items, self._cursor = keys, iter(keys)
                yield zip(self._cursor, values)
                self._stop_if_abandoned()
            return
        for block in self._source.blocks():
            self._block, self._items, self._cursor = block, block.records, iter(block.records)
            records = self._cursor if block.prepare is None else map(block.prepare, self._cursor)
            if self._step.takes_two and set(map(type, block.records)) != {tuple}:
                records = map(_pair, records)
            yield records
            self._stop_if_abandoned()

    def _call_each(self, arguments: Iterator[Any]) -> None:
        may_reject = self._step.rejects is not None
        while (error := self._try(self._keeping_each(arguments) if may_reject else arguments)) is not None:
            self._reject_or_fail(error, self._last_taken())

    def _keeping_each(self, arguments: Iterator[Any]) -> Iterator[Any]:
        output, pending, counts = self._output, self._output.pending, self._task.undecided
        for argument in arguments:
            yield argument
            # The next argument is asked for only when the call has ended well.
            output.kept = len(pending)
            if counts or output.is_holding:
                self._keep()

    def _call_batch(self, block: Block, start: int, stop: int, is_retry: bool = False) -> None:
        self._batches += 1
        self._output.may_retry = stop - start > 1
        error = self._try(_batch(block.fresh_part(start, stop), 0, None) if is_retry else _batch(block, start, stop))
        if error is None:
            self._keep()
        elif stop - start == 1 or not can_reject(error) or self._abandoned:
            self._reject_or_fail(error, start)
        else:
            self._drop()
            if self._step.rejects is None:
                # The task has failed, and the halves run only to name the record.
                self._output = Output(lambda letter, payload: None)
            middle = (start + stop) // 2
            self._call_batch(block, start, middle, is_retry=True)
            self._call_batch(block, middle, stop, is_retry=True)
            if self._step.rejects is None:
                self._reject_or_fail(error, start)

    def _call_once(self) -> None:
        error = self._try([self._whole_input()])
        # The input ends at its first error, so the step must not be able to swallow that.
        error = self._input_error if error is None else error
        if error is not None:
            self._reject_or_fail(error, self._last_taken())

    def _whole_input(self) -> Iterator[Any]:
        self._task.reading_thread = threading.get_ident()
        try:
            for arguments in self._runs():
                if self._step.batch_size:
                    while batch := list(islice(arguments, self._step.batch_size)):
                        yield batch
                else:
                    yield from arguments
        except Exception as error:
            self._input_error = error
            raise

    def _try(self, arguments: Iterable[Any]) -> BaseException | None:
        try:
            self._output.take(self._step.outputs(arguments))
        except BaseException as error:
            return error
        return None

    def _keep(self) -> None:
        self._output.keep()
        if self._task.undecided:
            self._task.keep_counts()

    def _drop(self) -> None:
        self._output.drop()
        self._task.drop_counts()

    def _last_taken(self) -> int:
        return len(self._items) - length_hint(self._cursor) - 1

    def _reject_or_fail(self, error: BaseException, index: int) -> None:
        block = self._block
        if index < 0:
            fields = {}
        elif block is None:
            fields = key_fields(self._items[index])
        else:
            fields = {"input": block.piece, "number": block.first_number + index}
        if self._step.rejects is None or not can_reject(error) or self._abandoned:
            raise Failure(error, fields)
        if self._rejected >= self._step.rejects:
            raise Failure(error, {**fields, "overLimit": True})
        if block is not None:
            fields["record"] = block.original(index)
        self._rejected += 1
        self._drop()
        self._send(b"X", encode_fault(error, fields))
