"""A mistake that reaches a release does not outlast its repair."""

from datetime import date

from tests.workspaces import (
    add_list,
    create_test_workspace,
    query_release,
    run_cli,
    run_pipeline,
    simulate_visits,
    write_demand,
)


def test_first_actual_follows_a_repair_and_a_bad_list_does_not_replace_the_good_one(tmp_path):
    root = create_test_workspace(tmp_path, "[datasets.visits]\nbacktests = 0\n", markets=["North"])
    header, july = "market,from,to,percent,reason\n", simulate_visits("North", 67)[-1]
    add_list(root, "adjustments", header + "North,2019-10,2019-10,10,Good\n")
    run_pipeline(root)
    for value in (july * 0.65, july):
        run_cli("add", "demand", write_demand(tmp_path / "july.csv", {"North": [value]}, date(2019, 7, 1)), "-w", root)
        if value == july:
            add_list(root, "adjustments", header + "Nroth,2019-10,2019-10,20,Bad\n")
        output = run_pipeline(root, status=3 * int(value == july)).out
    assert "Nroth" in output and "--reason" in output
    run_cli("publish", "latest", "--reason", "The earlier list will do", "-w", root)
    assert query_release(root, "SELECT reason FROM adjustments") == [("Good",)]
    sql = "SELECT DISTINCT first_actual FROM forecast_history WHERE period = '2019-07-01'"
    assert query_release(root, sql) == [(july,)]
