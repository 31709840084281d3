import numpy as np
import pytest

from helpers.teaching.checks.lesson13 import check_best_legal, check_push


def joined(stack, frame, is_first):
    older = np.zeros_like(stack) if is_first else stack
    return np.concatenate([older[..., frame.shape[-1] :], frame], axis=-1)


def rolled(stack, frame, is_first):
    stack[:] = np.roll(stack, -frame.shape[-1], -1) * (not is_first)
    stack[..., -frame.shape[-1] :] = frame
    return stack


def shifted_in_place(stack, frame, is_first):
    width = frame.shape[-1]
    stack[..., :-width] = 0 if is_first else stack[..., width:]
    stack[..., -width:] = frame
    return stack


def repeats_the_first_frame(stack, frame, is_first):
    copies = stack.shape[-1] // frame.shape[-1]
    return np.tile(frame, copies) if is_first else joined(stack, frame, False)


@pytest.mark.parametrize(
    "answer, says",
    [
        (joined, "Correct."),
        (rolled, "Correct."),
        (shifted_in_place, "Correct."),
        (repeats_the_first_frame, "step 1 of episode 1, the older frames differ"),
        (lambda stack, frame, _: joined(stack, frame, False), "step 1 of episode 2"),
        (lambda s, f, _: np.concatenate([f, s[..., : -f.shape[-1]]], -1), "new frame is not where"),
        (lambda s, f, first: np.concatenate([s[3:] * (not first), f]), "has shape"),
        (lambda *args: joined(*args).astype(float), "become float64"),
    ],
)
def test_check_push(verdict, answer, says):
    assert says in verdict(check_push, answer)


@pytest.mark.parametrize(
    "answer, says",
    [
        (lambda logits, mask: np.ma.array(logits, mask=~mask).argmax(), "Correct."),
        (lambda logits, mask: max(np.flatnonzero(mask), key=lambda a: logits[a]), "Correct."),
        (lambda logits, mask: logits.argmax(), "illegal"),
        (lambda logits, mask: (logits * mask).argmax(), "illegal"),
        (lambda logits, mask: logits[mask].argmax(), "Not yet."),
        (lambda logits, mask: mask.argmax(), "scores higher"),
        (lambda logits, mask: logits[mask].max(), "number of one action"),
    ],
)
def test_check_best_legal(verdict, answer, says):
    assert says in verdict(check_best_legal, answer)
