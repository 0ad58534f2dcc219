import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfload.migrate.text.lists import Arguments
from tfload.migrate.text.source import SourceText

GAPS = st.sampled_from(["", " ", "\n  ", "  # é, (c)\n  "])
ARGUMENTS = st.tuples(GAPS, st.sampled_from(["a", "(a)", "((a), ')')", "( # (c)\n f(a))"]), GAPS, st.booleans())


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(ARGUMENTS, min_size=1, max_size=4), st.integers(0, 4), st.booleans())
def test_removing_and_appending_leave_the_other_arguments(parts, positional, comma):
    items = [f"{left}{f'k{n}=' * (n >= positional)}{text}{right}" for n, (left, text, right, _) in enumerate(parts)]
    source = SourceText(f"(f)({','.join(items)}{',' * comma})")
    arguments = Arguments(source, source.tree.body[0].value)
    unwanted = [one for one, part in zip(arguments.spans, parts, strict=True) if part[3]]
    text = source.edited([*arguments.remove(*unwanted), arguments.append("new=1", removed=unwanted)])
    call = ast.parse(text).body[0].value
    kept = [ast.unparse(one) for one in arguments.spans if one not in unwanted]
    assert list(map(ast.unparse, [*call.args, *call.keywords])) == [*kept, "new=1"]
    assert text.count("# é") == source.text.count("# é")
