from tfload.cli.output import Paragraph, TextTable, render


def test_a_table_aligns_escaped_cells_and_lets_a_short_row_run_on():
    rows = [["name", "count", "note"], ["a\x1b", "7", ""], ["b", "failed for a long reason"]]
    assert render([TextTable(rows, indent=" ", min_widths=(0, 6), right_aligned=(1,))]).split("\n") == [
        " name    count  note",
        " a\\x1b       7",
        " b      failed for a long reason",
    ]


def test_a_paragraph_never_breaks_a_command():
    command = "`pip install tensorflow numpy`"
    assert render([Paragraph(f"{'x' * 85} {command}.", "- ")]) == f"- {'x' * 85}\n    {command}."


def test_a_line_cannot_forge_another_and_an_empty_table_takes_none():
    assert render([TextTable([]), "a\nerror: b", ""]) == "a\\nerror: b\n"
