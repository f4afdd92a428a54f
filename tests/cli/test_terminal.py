from tourcast_dagster.cli.terminal import print_table


def test_a_piped_table_is_plain_aligned_text(capsys):
    long_name = "x" * 300
    print_table(("market", "value"), [("[bold]:smile:", "1,200"), ("日本\x1b", None), (long_name, 5)])
    assert capsys.readouterr().out.splitlines() == [
        "market".ljust(302) + "value",
        "[bold]:smile:".ljust(302) + "1,200",
        "日本",
        long_name + "      5",
    ]


def test_wide_characters_occupy_two_columns(capsys):
    print_table(("name", "n"), [("日本語", 1), ("abc", 22)])
    assert capsys.readouterr().out == "name     n\n日本語   1\nabc     22\n"
