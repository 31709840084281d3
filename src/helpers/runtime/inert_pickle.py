"""Read a pickle as data. Nothing that the file names is imported or called.

`pickletools` splits the file into instructions, and a small stack machine follows them. Where
`pickle` would call a function, this leaves a `Record` of the call. `pickle.Unpickler` with a strict
`find_class` is not enough: it allocates whatever length or memo index a file declares, and it
hashes keys that a file can make arbitrarily deep.
"""

import math
import pickletools
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from helpers.runtime.files import MAX_CONTAINERS, MAX_NESTING

_LITERALS = frozenset(
    "INT BININT BININT1 BININT2 LONG LONG1 LONG4 FLOAT BINFLOAT STRING BINSTRING SHORT_BINSTRING "
    "UNICODE BINUNICODE SHORT_BINUNICODE BINUNICODE8 BINBYTES SHORT_BINBYTES BINBYTES8 BYTEARRAY8".split()
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_NODE_BYTES = 32  # what a value that is no array or text is charged
_SHARED_BYTES = 2**25  # room for honest repeats, such as one image space under many keys
_NUMBERS_OR_TEXT = re.compile(r"[<>|=](b1|[iu][1248]|f[248]|U[1-9]\d{0,2})")


@dataclass(eq=False, repr=False, slots=True)
class Record:
    """A class or function that the file names, or a call of one that was not made."""

    name: str
    args: tuple[Any, ...] = ()
    state: Any = None
    items: dict[Any, Any] = field(default_factory=dict)
    appended: list[Any] = field(default_factory=list)  # such as a deque's values

    @property
    def kind(self) -> str:
        """The name without its module, such as `Box`."""
        return self.name[-100:].rpartition(".")[2]


def fields_of(thing: Any) -> dict[str, Any]:
    """The attributes of a live object, or those that a record's object would have had."""
    found = thing.state if isinstance(thing, Record) else getattr(thing, "__dict__", {})
    return found if isinstance(found, dict) else {}


def load(data: bytes) -> Any:
    """The pickle's top object, made of built-in values, arrays and `Record`s, with no cycle."""
    top, _ = _parse(data)
    try:
        return _Decoder(len(data)).plain(top, 0)
    except (LookupError, TypeError, AttributeError, OverflowError):
        raise ValueError("one of its arrays is damaged") from None


def names_in(data: bytes) -> list[str]:
    """Each class or function that the pickle refers to, as "module name"."""
    return _parse(data)[1]


class _Refused(ValueError):
    """A well-formed pickle that is outside what the reader accepts."""


def _parse(data: bytes) -> tuple[Any, list[str]]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # escapes in protocol 0 strings
            return _follow(data)
    except _Refused:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"its pickle is cut short or damaged ({str(error)[:120]})") from None


def _follow(data: bytes) -> tuple[Any, list[str]]:
    named: list[str] = []
    stack: list[Any] = []
    below: list[list[Any]] = []  # the stacks under each open MARK
    memo: dict[Any, Any] = {}
    for count, (opcode, arg, _) in enumerate(pickletools.genops(data)):
        op = opcode.name
        if count >= MAX_CONTAINERS:
            raise _Refused(f"it is over the limit of {MAX_CONTAINERS:,} pickle instructions")
        marked: list[Any] = []
        if pickletools.markobject in opcode.stack_before:
            marked, stack = stack, below.pop()

        if op in _LITERALS:
            stack.append(arg)
        elif op in _CONSTANTS:
            stack.append(_CONSTANTS[op])
        elif op == "MARK":
            below.append(stack)
            stack = []
        elif op in ("MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT"):
            memo[len(memo) if arg is None else _key(arg)] = stack[-1]
        elif op in ("GET", "BINGET", "LONG_BINGET"):
            stack.append(memo[arg])
        elif op in ("EMPTY_LIST", "EMPTY_SET", "LIST", "FROZENSET"):
            stack.append(marked)
        elif op == "TUPLE":
            stack.append(tuple(marked))
        elif op in ("TUPLE1", "TUPLE2", "TUPLE3"):
            stack.append(tuple(_pop(stack, int(op[-1]))))
        elif op in ("APPEND", "APPENDS", "ADDITEMS"):
            added = _pop(stack, 1) if op == "APPEND" else marked
            (stack[-1].appended if isinstance(stack[-1], Record) else stack[-1]).extend(added)
        elif op in ("EMPTY_DICT", "DICT", "SETITEM", "SETITEMS"):
            flat = _pop(stack, 2) if op == "SETITEM" else marked
            if op.endswith("DICT"):
                stack.append({})
            target = stack[-1].items if isinstance(stack[-1], Record) else stack[-1]
            target.update(zip(map(_key, flat[::2]), flat[1::2], strict=True))
        elif op in ("GLOBAL", "STACK_GLOBAL"):
            parts = str(arg).split(" ", 1) if op == "GLOBAL" else _pop(stack, 2)
            named.append(" ".join(part[:200] for part in parts))
            stack.append(Record(named[-1].replace(" ", ".")))
        elif op in ("REDUCE", "NEWOBJ", "NEWOBJ_EX"):
            function, args, *_ = _pop(stack, 3 if op == "NEWOBJ_EX" else 2)
            if not isinstance(args, tuple):
                raise TypeError("a call without a tuple of arguments")
            made = args[0] if function.kind in ("_reconstructor", "__newobj__") else function
            stack.append(Record(made.name, args))
        elif op == "BUILD":
            state = stack.pop()
            stack[-1].state = state
        elif op == "DUP":
            stack.append(stack[-1])
        elif op == "POP":
            if stack:
                stack.pop()
            else:
                stack = below.pop()
        elif op not in ("PROTO", "FRAME", "POP_MARK", "READONLY_BUFFER", "STOP"):
            raise _Refused(f"its pickle uses {op}, which no statistics file needs")
    return stack.pop(), named


def _pop(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]


def _key(key: Any) -> Any:
    """Keep keys that are cheap to hash and cannot be made to collide. Others are never looked up."""
    cheap = isinstance(key, str) or (isinstance(key, int) and abs(key) < 2**60)
    return key if cheap else object()


class _Decoder:
    """Turns records back into arrays and dicts, within a budget set by the file's size.

    A pickle can refer to one value any number of times, so each use is charged.
    """

    def __init__(self, file_size: int) -> None:
        self._left = 4 * file_size + _SHARED_BYTES
        self._seen: dict[int, tuple[Any, int]] = {}  # by id, each node's value and its cost

    def plain(self, node: Any, depth: int) -> Any:
        if depth > MAX_NESTING:
            raise ValueError(f"it nests deeper than the limit of {MAX_NESTING} levels")
        if not isinstance(node, Record | dict | list | tuple):
            self._charge(len(node) if isinstance(node, str | bytes | bytearray) else _NODE_BYTES)
            return node
        if id(node) in self._seen:
            self._charge(self._seen[id(node)][1])
        else:
            before = self._left
            self._seen[id(node)] = None, _NODE_BYTES  # what a cycle gets
            self._charge(_NODE_BYTES)
            self._seen[id(node)] = self._decoded(node, depth + 1), before - self._left
        return self._seen[id(node)][0]

    def _decoded(self, node: Any, depth: int) -> Any:
        if isinstance(node, dict):
            return {key: self.plain(value, depth) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return type(node)(self.plain(item, depth) for item in node)
        if node.kind == "_reconstruct":
            shape, dtype, fortran, raw = node.state[-4:]
            return self._array(raw, dtype, shape, "F" if fortran else "C")
        if node.kind == "_frombuffer":
            raw, dtype, shape, order, *axes = node.args
            array = self._array(raw, dtype, shape, "F" if order == "F" else "C")
            return array.transpose(axes[0]) if order == "K" and axes else array
        if node.kind == "scalar":
            return self._array(node.args[1], node.args[0], (), "C")[()]
        parts = (node.args, node.state, node.items, node.appended)
        record = Record(node.name, *(self.plain(part, depth) for part in parts))
        if node.kind in ("OrderedDict", "defaultdict"):
            pairs = record.args[0] if node.kind == "OrderedDict" and record.args else []
            return {_key(key): value for key, value in pairs} | record.items
        return record

    def _array(self, raw: Any, dtype_record: Record, shape: Any, order: Any) -> np.ndarray:
        if isinstance(raw, Record):  # protocols 0 to 2 spell bytes as encode(text, "latin1")
            raw = raw.args[0] if raw.args else b""
        if isinstance(raw, str):
            raw = raw.encode("latin1")
        code, byte_order = dtype_record.args[0], dtype_record.state[1]
        if not _NUMBERS_OR_TEXT.fullmatch(byte_order + code):
            return np.array(None)  # objects or dates, which only matter where numbers belong
        dtype = np.dtype(byte_order + code)
        if len(shape) > 32 or not all(type(n) is int and 0 <= n < 2**31 for n in shape):
            raise ValueError("one of its arrays has an impossible shape")
        if not isinstance(raw, bytes | bytearray) or math.prod(shape) * dtype.itemsize != len(raw):
            raise ValueError(f"an array declares the shape {shape}, which its bytes do not fill")
        self._charge(len(raw))
        return np.frombuffer(raw, dtype).reshape(shape, order=order)

    def _charge(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise ValueError("it refers to more data than a file of its size can hold")
