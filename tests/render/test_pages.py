"""Drives the pages in Chromium and Firefox with the network off. Each figure is checked against the command line's."""

import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from jobs import write_job
from parallel_jobs import ParallelJob
from playwright.sync_api import expect
from runs import US, run

import zonestore
from benchmarks.page_load import chromium, firefox, load
from zonestore.render.units import count, duration, offset, signed_duration

EXAMPLES = Path(__file__).parents[2] / "examples"
SAMPLES = Path(__file__).parents[1] / "samples"
GPU = "CUDA GPU/Device Activity"
HOSTILE = [
    "</script><svg onload=console.error(1)>",
    '"><img src=http://127.0.0.1:9/x onerror=console.error(2)>',
    "<!-- ]]> {{ 7 * 7 }} ${name} &amp; \\ 計算",
    "__proto__",
    "x" * 1999 + "a",
    "x" * 1999 + "b",
]


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        page = browser.new_page(offline=True, viewport={"width": 1400, "height": 900})
        page.set_default_timeout(20_000)
        yield page


@pytest.fixture
def visit(tab):
    """Opens a file. The test fails if the page logs anything or asks for anything else."""
    problems, opened = [], []
    listeners = {
        "console": lambda message: problems.append(message.text),
        "pageerror": lambda error: problems.append(error.stack),
        "request": lambda request: request.url.partition("#")[0] in opened or problems.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_file(path, *, scripted=True):
        opened.append(path.as_uri())
        load(tab, path) if scripted else tab.goto(path.as_uri())
        return tab

    yield open_file
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


def converted(source, folder):
    """The trace as a `.zones` file, with its report beside it."""
    path = folder / f"{source.name}.zones"
    with zonestore.open(source) as trace:
        trace.save(path)
        trace.report().save(path.with_suffix(".html"))
    return path


@pytest.fixture(scope="module")
def tracy(folder):
    return converted(EXAMPLES / "cuda-base.tracy", folder)


@pytest.fixture(scope="module")
def hostile(folder):
    with zonestore.Writer(path := folder / "a&b'.zones") as out:
        for kind in ("cpu", "gpu"):
            track = out.context(f"{kind} {HOSTILE[0]}", kind).track(HOSTILE[1])
            for number, name in enumerate(HOSTILE * 3):
                track.add(name, 10_000 * number, 5000 + number)
    return path


@pytest.fixture
def drawn(cli, visit, tmp_path):
    """Runs a command with `-o`, and opens what it wrote."""

    def draw(*arguments, name="page.html"):
        outcome = cli(*arguments, "-o", tmp_path / name)
        assert outcome.status == 0, outcome.err
        return visit(tmp_path / name, scripted=name.endswith(".html"))

    return draw


@pytest.fixture
def asked(cli):
    return lambda *arguments: cli(*arguments, "--format", "json").json


def cells(page, label):
    """The rows of a table. A name is given in full, without its badge."""
    text = "(cell) => cell.querySelector('.name')?.title ?? cell.textContent"
    rows = page.locator(f'table[aria-label="{label}"] tbody tr')
    return rows.evaluate_all(f"(rows) => rows.map((row) => [...row.querySelectorAll('td:not(.open)')].map({text}))")


def figures(locator):
    return dict(zip(locator.locator("dt").all_text_contents(), locator.locator("dd").all_text_contents(), strict=True))


def tooltip(page):
    return page.locator("#tooltip strong").text_content(), figures(page.locator("#tooltip"))


def marks(page, label):
    """What the tooltip says at each stop of the arrow keys in a chart."""
    return page.locator(f'.chart[tabindex][aria-label="{label}"]').evaluate(
        """(chart) => {
            const stops = [];
            for (let key = "Home"; ; key = "ArrowRight") {
                chart.dispatchEvent(new KeyboardEvent("keydown", { key }));
                const x = chart.querySelector(".cursor").getAttribute("x1");
                if (x === stops.at(-1)?.[0]) return stops.map(([, texts]) => texts);
                stops.push([x, [...document.querySelectorAll("#tooltip :is(strong, dd)")].map((e) => e.textContent)]);
            }
        }"""
    )


def boxes(page):
    return [text for text in page.locator(".node").all_text_contents() if text]


def box(page, name):
    return page.locator(".node").get_by_text(name, exact=True).first


def opener(page, label, row=0):
    return page.locator(f'table[aria-label="{label}"] td.open button').nth(row)


def address(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).fragment))


def expect_in_timeline(page, title, *facts):
    """The timeline is in sight, and this is chosen in it."""
    expect(page.locator(".details h3")).to_contain_text(title)
    expect(page.locator(".details")).to_be_in_viewport()
    for fact in facts:
        expect(page.locator(".details")).to_contain_text(fact)


def stats_cells(rows):
    times = ("total_ns", "self_ns", "mean_ns", "max_ns")
    return [[row["name"], count(row["count"]), *(duration(row[key]) for key in times)] for row in rows]


def test_the_selector_drives_every_view(visit, asked, tracy):
    page = visit(tracy.with_suffix(".html"))
    assert cells(page, "Zones") == stats_cells(asked("stats", tracy))
    assert page.locator("#activity .context .badge").all_text_contents() == ["CPU", "GPU"]

    page.locator("#context").select_option(label=GPU)
    assert cells(page, "Zones") == stats_cells(asked("stats", tracy, "--context", GPU))
    assert figures(page.locator("#summary"))["GPU zones"] == count(asked("info", tracy)["zones"]["gpu"])
    assert page.locator("#activity .context .badge").all_text_contents() == ["GPU"]
    assert "blur" in boxes(page)
    assert not page.locator("#flame .node.cpu, #frames .badge.cpu").count()
    usage = asked("gpu", tracy)
    (device,) = usage["contexts"]
    assert cells(page, "Devices")[0][-4:] == [
        *(duration(device[key]) for key in ("span_ns", "busy_ns", "idle_ns")),
        f"{device['busy_ns'] / device['span_ns']:.1%}",
    ]
    launchers = [[row["name"], count(row["zones"]), duration(row["gpu_ns"])] for row in usage["launchers"]]
    assert cells(page, "Who launches the work") == launchers

    page.locator("#context").select_option(label="streams")
    assert cells(page, "Zones") == stats_cells(asked("stats", tracy, "--kind", "cpu"))
    expect(page.locator("#gpu")).to_be_hidden()


def test_a_name_that_is_searched_for_shows_its_durations(visit, asked, tracy):
    page = visit(tracy.with_suffix(".html"))
    page.get_by_label("Search names").fill("SHADE")
    (row,) = asked("stats", tracy, "--name", "shade", "--percentiles", "50,90,99")
    assert cells(page, "Zones") == stats_cells([row])
    times = {label: duration(row[f"{label.lower()}_ns"]) for label in ("Min", "p50", "p90", "p99", "Max")}
    assert figures(page.locator(".detail .figures")) == {"Count": "300"} | times

    bins = asked("histogram", tracy, "--name", "shade", "--bins", "32")
    assert [zones for _, zones in marks(page, "Histogram of durations")] == [count(bin["count"]) for bin in bins]
    assert sum(int(zones) for _, zones, *_ in marks(page, "Duration over time")) == 300
    longest = asked("search", tracy, "--name", "shade", "--sort", "duration", "--limit", "5", "--stack")
    assert [[*shown[:2], *shown[3:]] for shown in cells(page, "Longest zones")] == [
        [duration(zone["duration_ns"]), offset(zone["offset_ns"]), zone["context"], zone["track"]] for zone in longest
    ]
    assert page.locator(".launch dd").all_text_contents() == ["Render", "streams.cu:28", *longest[0]["stack"][-2::-1]]


def test_the_table_sorts_and_follows_the_keyboard(visit, asked, tracy):
    page = visit(tracy.with_suffix(".html"))
    page.locator("#zones .master").get_by_role("button", name="Max").press("Enter")
    rows = sorted(asked("stats", tracy), key=lambda row: (not row["counted"], -row["max_ns"]))
    assert cells(page, "Zones") == stats_cells(rows)
    for key in ("Tab", "Home", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    assert page.locator(".full-name").text_content() == rows[2]["name"]


def test_the_flame_graph_zooms_searches_inverts_and_follows_launches(visit, asked, tracy):
    def facts(path, *flags):
        row = next(row for row in asked("flame", tracy, *flags) if row["path"] == path)
        return {"Count": count(row["count"]), "Total": duration(row["total_ns"]), "Self": duration(row["self_ns"])}

    page = visit(tracy.with_suffix(".html"))
    assert "CUDACtx" not in boxes(page)
    box(page, "Frame").click()
    assert boxes(page)[0] == "CPU (74.5 ms)"
    box(page, "Render").click()
    assert "Simulate" not in boxes(page) and "shade" in boxes(page)
    box(page, "Frame").click()
    box(page, "Render").hover()
    assert facts(["Frame", "Render"]).items() <= tooltip(page)[1].items()
    page.locator(".flame").first.press("ArrowDown")
    assert tooltip(page)[0] == "Present"
    page.get_by_label("Search the graph").fill("upload")
    assert page.locator(".node.match").all_text_contents() == ["Upload"]
    page.locator(".flame").first.press("Escape")
    expect(page.get_by_role("button", name="Reset zoom")).to_be_disabled()

    page.get_by_label("Inverted").check()
    box(page, "cuCtxSynchronize_v2").hover()
    assert facts(["cuCtxSynchronize_v2"], "--inverted").items() <= tooltip(page)[1].items()
    page.get_by_label("Inverted").uncheck()
    page.locator("#context").select_option(label=GPU)
    page.get_by_label("GPU work under its launch").check()
    assert boxes(page)[1:3] == ["Frame", "Render"]
    box(page, "blur").hover()
    path = ["Frame", "Render", "cudaLaunchKernel", "blur"]
    assert facts(path, "--kind", "gpu", "--under-launch").items() <= tooltip(page)[1].items()


def test_the_slowest_frames_show_what_took_their_time(visit, asked, tracy):
    page = visit(tracy.with_suffix(".html"))
    with zonestore.open(tracy) as trace:
        # Frame 0 is over before the first zone starts, and frame 1 is over a second of start-up.
        slowest = trace.frames[2:].sort("duration_ns", descending=True).head(5).to_dicts()
    expect(page.locator("#frames")).to_contain_text("Left out: 2 frames almost wholly before or after the zones")
    expected = [[str(frame["number"]), offset(frame["offset_ns"]), duration(frame["duration_ns"])] for frame in slowest]
    assert cells(page, "Slowest frames") == expected
    page.get_by_label("Slowest frames").locator("tbody tr").nth(1).click()
    rows = [row for row in asked("stats", tracy, "--frame", slowest[1]["number"]) if row["counted"]]
    rows.sort(key=lambda row: -row["self_ns"])
    expected = [[row["name"], count(row["count"]), duration(row["self_ns"])] for row in rows[:10]]
    assert [shown[:3] for shown in cells(page, "What took the frame's time")] == expected


@pytest.fixture(scope="module")
def game(folder):
    """Frames of 1000 ns and more. The worker's job runs from frame 1 into frame 3."""
    with zonestore.Writer(path := folder / "game.zones") as out:
        main, worker = map(out.context("game").track, ("main", "worker"))
        for number in range(9):
            out.frame(10_000 * number, 1000 + 100 * number)
            main.add(f"tick#{number}", 10_000 * number, 900 - number)
            main.add("draw all", 10_000 * number + 100, 300 + number)
            main.add("draw", 10_000 * number + 500, 50 + number % 5)
        worker.add("job", 10_500, 20_000)
        worker.add("lock", 20_100, 200, role="wait")
        out.context("audio").track("mixer").add("mix", 20_000, 70)
    with zonestore.open(path) as trace:
        trace.report().save(path.with_suffix(".html"))
    return path


def test_every_frame_shows_what_each_thread_did(visit, game):
    def threads():
        rows = page.get_by_label("What each thread did").locator("tbody tr")
        return [" ".join(text.split()) for text in rows.all_inner_texts()]

    page = visit(game.with_suffix(".html"))
    bars = page.locator('.chart[aria-label="Frame times"]')
    for key in ("Home", "ArrowRight", "ArrowRight", "Enter"):
        bars.press(key)
    expect(page.locator(".chosen-frame")).to_contain_text("Frame 2: 1.20 us")
    # Frame 4 is the median.
    assert threads() == [
        "CPU worker game 1.00 us 1.00 us job 200 ns lock 0 ns +1.00 us 200 ns",
        "CPU main game 898 ns 544 ns tick#N 302 ns draw all 52 ns draw 896 ns +2 ns 0 ns",
        "CPU mixer audio 70 ns 70 ns mix 0 ns +70 ns 0 ns",
    ]
    page.get_by_label("Any frame").fill("3")
    assert threads()[1] == "CPU worker 500 ns 500 ns job 0 ns +500 ns"
    opener(page, "What each thread did", 1).click()
    expect_in_timeline(page, "job")
    page.locator(".chosen-frame button").click()
    expect_in_timeline(page, "Frame 3: 1.30 us")
    bars.dblclick(position={"x": 70, "y": 100})
    expect_in_timeline(page, "Frame 0: 1.00 us")


def test_a_large_trace_shows_the_threads_of_the_frames_that_it_has_in_full(drawn, game, monkeypatch):
    monkeypatch.setattr("zonestore.analysis.timeline.offline.MOST_ZONES", 25)
    monkeypatch.setattr("zonestore.analysis.timeline.offline._MOST_COARSE", 5)
    page = drawn("report", game)
    assert cells(page, "What each thread did")[0][:2] == ["main", "892 ns"]
    page.get_by_label("Any frame").fill("1")
    expect(page.locator("#frames")).to_contain_text("too large for the page to have this frame's zones")
    page.evaluate("location.hash = 'range0=3_4&search=e'")
    expect(page.locator(".details")).to_contain_text("only some zones of this range")
    expect(page.locator(".timeline .status")).to_contain_text("among the zones that the page has")


def test_names_and_longest_zones_lead_to_the_timeline(visit, game):
    page = visit(game.with_suffix(".html"))
    names = [row[0] for row in cells(page, "Zones")]
    row = page.get_by_label("Zones", exact=True).get_by_text("draw", exact=True)
    row.scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    row.click()
    assert (page.locator(".full-name").text_content(), page.evaluate("scrollY")) == ("draw", top)
    page.locator(".detail > .named button").click()
    expect_in_timeline(page, "draw", "40500 ns", "54 ns")
    opener(page, "Longest zones", 3).click()
    expect_in_timeline(page, "draw", "52 ns")
    opener(page, "Zones", names.index("tick#N")).press("Enter")
    expect_in_timeline(page, "tick#0", "900 ns")
    expect(page.locator(".timeline")).to_contain_text("9 found")


def test_the_address_keeps_the_context_the_name_the_frame_and_the_theme(visit, game):
    page = visit(game.with_suffix(".html"))
    assert figures(page.locator("#summary"))["Span of the work"] == "80.9 us"
    page.locator("#context").select_option(label="audio")
    assert figures(page.locator("#summary"))["Span of the work"] == "70 ns"
    page.locator("#context").select_option(label="game")
    page.get_by_label("Zones", exact=True).get_by_text("draw all").click()
    page.get_by_label("Any frame").fill("1")
    page.get_by_role("button", name="theme").click()
    page.wait_for_function("() => location.hash.includes('theme')")
    page.reload()
    expect(page.locator("#context :checked")).to_have_text("game")
    expect(page.locator(".full-name")).to_have_text("draw all")
    expect(page.locator(".chosen-frame")).to_contain_text("Frame 1:")
    expect(page.locator("html")).to_have_css("background-color", "rgb(17, 20, 25)")
    page.evaluate("location.hash = 'context=none&name=job&frame=x&theme=pink'")
    expect(page.locator(".full-name")).to_have_text("job")
    expect(page.locator("#context :checked")).to_have_text("All contexts")
    expect(page.locator("html")).to_have_css("background-color", "rgb(244, 245, 247)")


def test_a_kernel_names_its_operator_and_the_gpu_view_has_the_figures_of_the_command(drawn, asked):
    path = EXAMPLES / "train.pt.trace.json.gz"
    page, usage = drawn("report", path), asked("gpu", path, "--group-names")
    flags = "--kind", "gpu", "--role", "work", "--sort", "duration", "--limit", "1", "--stack", "--columns", "op"
    (kernel,) = asked("search", path, *flags)
    page.get_by_label("Search names").fill(kernel["name"])
    launch = page.locator(".launch .name").evaluate_all("(names) => names.map((name) => name.title)")
    assert launch[0] == kernel["op"] and launch[1 - len(kernel["stack"]) :] == kernel["stack"][-2::-1]

    idle_ns = usage["devices"][0]["idle_ns"]
    gaps = [
        [g["host_zone"], duration(g["idle_ns"]), f"{g['idle_ns'] / idle_ns:.1%}", g["call"] or "-"]
        for g in usage["gaps"]
    ]
    assert cells(page, "What the host does while the GPU is idle") == gaps[:50]
    expect(page.locator(".gpu-gaps tbody tr").nth(1)).to_contain_text(f"{duration(usage['gaps'][1]['call_ns'])} in")
    waits = [duration(stream["host_wait_ns"]) for stream in usage["contexts"][0]["tracks"]]
    assert [row[4] for row in cells(page, "Streams")] == waits
    page.get_by_label("What the host does while the GPU is idle").locator("td").first.click()
    expect_in_timeline(page, usage["gaps"][0]["host_zone"].removesuffix("N"))


def test_a_search_of_the_flame_graph_draws_narrow_paths_and_counts_time_once(drawn, tmp_path):
    with zonestore.Writer(path := tmp_path / "calls.zones") as out:
        track = out.context("process").track("main")
        for name, start, length in (("main", 0, 10**6), ("sort", 0, 400_000), ("sort half", 0, 200_000)):
            track.add(name, start, length)
        track.add("log", 500_000, 20)
        track.add("sort keys", 500_000, 10)
    page = drawn("flame", path)
    page.get_by_label("Search the graph").fill("sort")
    expect(page.locator(".toolbar .status")).to_have_text("CPU: 400 us (40.0%) in 3 paths")
    assert [node.bounding_box()["width"] >= 3 for node in page.locator(".node.match").all()] == [True] * 3
    box(page, "sort").click()
    expect(page.locator(".toolbar .status")).to_contain_text("in 2 paths")


def test_a_phone_shows_names_and_a_tap_shows_a_tooltip(tab, tracy):
    phone = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
    with tab.context.browser.new_context(offline=True, **phone) as context:
        load(page := context.new_page(), tracy.with_suffix(".html"))
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        names = page.locator("#zones .master .name")
        assert names.get_by_text("cuCtxSynchronize_v2").bounding_box()["width"] > 80
        name = names.first
        targets = {"Frame": name, " to ": page.locator("#zones .chart").first, "Render": box(page, "Render")}
        for title, target in (*targets.items(), ("Frame ", page.locator("#frames .chart")), ("Frame", name)):
            target.tap()
            page.wait_for_timeout(50)
            assert page.locator("#tooltip").is_visible() and title in tooltip(page)[0]
        page.locator("#zones h2").tap()
        expect(page.locator("#tooltip")).to_be_hidden()


def test_each_sort_of_page_draws_and_answers_in_firefox(cli, game, tracy, tmp_path):
    def draw(*arguments):
        path = tmp_path / f"{arguments[0]}.html"
        assert cli(*arguments, "-o", path).status == 0
        load(page, path)

    (nights := tmp_path / "nights").mkdir()
    for night in range(4):
        run(tmp_path).rename(nights / f"{night}.zones")
    with firefox() as browser:
        page, logged = browser.new_page(viewport={"width": 1400, "height": 900}), []
        page.on("console", lambda message: logged.append(message.text))
        page.on("pageerror", lambda error: logged.append(error.stack))

        load(page, game.with_suffix(".html"))
        canvas = page.locator(".sight canvas")
        expect(page.locator(".timeline")).to_have_attribute("aria-busy", "false")
        pixels = "new Uint32Array(canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer)"
        assert canvas.evaluate(f"(canvas) => {pixels}.filter((pixel) => pixel >>> 24 === 255).length") > 3000
        opener(page, "Zones").click()
        expect_in_timeline(page, "job")
        page.wait_for_function("() => location.hash.includes('chosen0')")
        before = address(page)["time"]
        page.keyboard.press("0")
        page.wait_for_function("(before) => !location.hash.includes(before)", arg=before)

        draw("compare", tracy, EXAMPLES / "cuda-slow.tracy")
        page.get_by_label("Search names").fill("shade")
        expect(page.locator(".node.marked")).to_have_text("shade")
        draw("flame", game)
        box(page, "tick#0").click()
        assert boxes(page)[1:] == ["tick#0", "draw all", "draw"]
        draw("histogram", game, "--bins", "3")
        page.locator(".chart").hover()
        assert list(tooltip(page)[1]) == ["Zones"]
        draw("history", nights)
        page.get_by_label("Search names").fill("c7")
        expect(page.locator(".detail circle")).to_have_count(4)
    assert logged == []


def test_ranks_stand_side_by_side(drawn, tmp_path):
    for rank, step_ns in enumerate((1000, 3000)):
        with zonestore.Writer(tmp_path / f"{rank}.zones") as out:
            track = out.context("trainer", rank=rank).track("main")
            track.add("step", 0, step_ns)
            track.add("load", 0, 400)
    page = drawn("report", tmp_path / "0.zones", tmp_path / "1.zones")
    assert cells(page, "Ranks") == [["step", "600 ns", "2.60 us"], ["load", "400 ns", "400 ns"]]
    page.locator("#context").select_option(label="rank 1: trainer")
    assert cells(page, "Zones")[0][:3] == ["step", "1", "3.00 us"]


def test_a_job_shows_its_slow_rank_its_clocks_and_the_figures_of_all_its_gpus(drawn, asked, tmp_path):
    job = write_job(tmp_path / "job", 9, 3, slow={(5, 1): 400_000}, ahead_ns=range(0, 9000, 1000))
    page = drawn("report", job, "--align-on", "AllReduce")
    expect(page.locator("h1")).to_have_text("job")
    expect(page.locator("main")).to_contain_text("Clocks are aligned on AllReduce, whose ends still lie up to 0 ns")
    assert cells(page, "Zones") == stats_cells(asked("stats", job, "--group-names"))

    loads = {row["rank"]: row["self_ns"] for row in asked("stats", job, "--by", "rank", "--name", "load")}
    row = next(row for row in cells(page, "Ranks") if row[0] == "load")
    assert row[1:5] == [*map(duration, sorted(loads.values())[::4]), "Rank 5"]
    bars = marks(page.locator("#ranks tr", has_text="load"), "Self time by rank")
    assert bars == [[f"Rank {rank}", duration(loads[rank])] for rank in range(9)]

    strips = page.locator("#activity .chart[tabindex]")
    strips.first.press("ArrowDown")
    expect(strips.nth(1)).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("#gpu button").first).to_be_focused()

    usage = asked("gpu", job, "--group-names")
    launchers = [[row["name"], count(row["zones"]), duration(row["gpu_ns"])] for row in usage["launchers"]]
    assert cells(page, "Who launches the work") == launchers
    assert [row[0] for row in cells(page, "Devices")] == [row["name"] for row in usage["contexts"]]
    for label, filters in (("All contexts", ()), ("rank 5: process 100", ("--rank", 5, "--kind", "cpu"))):
        page.locator("#context").select_option(label=label)
        rows = sorted(asked("stats", job, "--frame", 1, "--group-names", *filters), key=lambda row: -row["self_ns"])
        expected = [[row["name"], count(row["count"]), duration(row["self_ns"])] for row in rows]
        assert [shown[:3] for shown in cells(page, "What took the frame's time")] == expected


def test_the_ranks_view_gives_the_verdict_of_the_command(drawn, cli, tmp_path):
    ParallelJob(2, 2, 2, slow={5: 1.5}).write(tmp_path / "job")
    verdict, explanation = cli("stragglers", tmp_path / "job").out.splitlines()[:2]
    page = drawn("report", tmp_path / "job")
    assert "for rank 5 on node0" in verdict
    expect(page.locator("#ranks .findings p")).to_have_text(f"{verdict} {explanation}")
    assert cells(page, "Zones that take longer")[0] == ["backward", "72.0 ms", "48.0 ms", "24.0 ms"]


def test_processes_with_gpus_stand_side_by_side_without_ranks(drawn, asked):
    path = SAMPLES / "rocm" / "two_ranks_results.db"
    steps = {row["context"]: row["self_ns"] for row in asked("stats", path, "--by", "context", "--name", "step")}
    assert ["step", duration(steps["process 4100"]), duration(steps["process 4201"])] in cells(
        drawn("report", path), "Ranks"
    )
    expect(drawn("report", SAMPLES / "perfetto" / "adreno-clipped.pftrace").locator("#ranks")).to_be_hidden()


def test_a_page_names_roles_and_unrelated_clocks_and_can_keep_names_apart(drawn, tmp_path):
    for rank in (0, 1):
        with zonestore.Writer(tmp_path / f"{rank}.zones") as out:
            track = out.context("trainer", rank=rank).track("main")
            track.add(f"batch {32 << rank}", 0, 500)
            track.add("flush", 500, 9000, role="profiler")
            track.add("poll", 9500, 10, role="wait")
            track.add("poll", 9600, 10)
    page = drawn("report", tmp_path / "[01].zones")
    expect(page.locator("main")).to_contain_text("whose clock cannot be related to the others': 2")
    assert page.locator("#zones .master .named").all_text_contents() == [
        "CPUbatch N",
        "CPUpollwait",
        "CPUpoll",
        "CPUflushprofiler",
    ]
    assert boxes(page) == ["CPU (1.04 us)", "batch N", "poll"]
    page = drawn("report", tmp_path / "[01].zones", "--no-group-names", "--role", "profiler", "--role", "work")
    assert boxes(page)[1:] == ["flush", "batch 32", "batch 64"]


def test_warnings_come_first_and_the_theme_switches(drawn, asked):
    path = SAMPLES / "perfetto" / "cut-short.pftrace"
    page = drawn("report", path)
    warnings = asked("info", path)["warnings"]
    assert warnings
    expect(page.locator("#warnings")).to_be_in_viewport()
    for warning in warnings:
        expect(page.locator("#warnings")).to_contain_text(warning["message"])
    expect(page.locator("html")).to_have_css("background-color", "rgb(244, 245, 247)")
    page.get_by_role("button", name="theme").press("Enter")
    expect(page.locator("html")).to_have_css("background-color", "rgb(17, 20, 25)")


def test_names_stay_text_and_fit_the_page(drawn, hostile):
    page = drawn("report", hostile)
    assert sorted(row[0] for row in cells(page, "Zones")) == sorted(HOSTILE * 2)
    assert len(set(page.locator("#zones .master .name").all_text_contents())) == len(HOSTILE)
    page.locator("#context").select_option(label=f"gpu {HOSTILE[0]}")
    for name in (HOSTILE[0], HOSTILE[-1]):
        page.get_by_label("Search names").fill(name)
        assert page.locator(".full-name").text_content() == name
    assert cells(page, "Longest zones")[0][2:] == [f"gpu {HOSTILE[0]}", HOSTILE[1]]
    page.locator(".flame").press("ArrowDown")
    assert tooltip(page)[0] == HOSTILE[-1]
    assert not page.locator("img, [onload]").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 1400


@pytest.mark.parametrize(
    "markup",
    [
        "<script>window.ran = true</script>",
        '<script src="data:text/javascript,window.ran = true"></script>',
        '<script type="module" src="data:text/javascript,window.ran = true"></script>',
        '<img src="data:," onerror="window.ran = true">',
    ],
)
def test_a_page_runs_no_script_but_its_own(tab, tracy, tmp_path, markup):
    page = tracy.with_suffix(".html").read_text("utf-8").replace("<footer>", f"{markup}<footer>")
    unguarded = re.sub("<meta http-equiv[^>]*>", "", page)
    for text, ran in ((unguarded, True), (page, None)):
        (tmp_path / "page.html").write_text(text, "utf-8")
        load(tab, tmp_path / "page.html")
        assert tab.evaluate("window.ran") is ran


def test_a_script_of_the_page_can_load_no_other_file(tab, tracy, folder):
    (folder / "other.js").write_text("")
    load(tab, tracy.with_suffix(".html"))
    outcome = """new Promise((done) => document.head.append(Object.assign(document.createElement("script"), {
        src: "other.js", onload: () => done("loaded"), onerror: () => done("refused"),
    })))"""
    assert tab.evaluate(outcome) == "refused"


@pytest.mark.parametrize(
    ("call", "value"),
    [
        ("linearTicks(0, 100, 5)", [0, 20, 40, 60, 80, 100]),
        ("linearTicks(-120, 130, 2)", [-100, 0, 100]),
        ("linearTicks(0, 2, 10)", [0, 1, 2]),
        ("linearTicks(7, 7, 10)", [7]),
        ("logTicks(15, 600, 5)", [20, 50, 100, 200, 500]),
        ("logTicks(1, 1e5, 3)", [1, 100, 10_000]),
        ("linearScale([0, 10, 110], [0, 50, 100])(60)", 75),
        ("linearScale([0, 10], [80, 0])(-1)", 80),
        ("linearScale([0, 10], [80, 0])(11)", 0),
        ("logScale([1, 100], [0, 80])(10)", 40),
    ],
)
def test_scales_place_values_and_choose_round_ticks(visit, tracy, call, value):
    page = visit(tracy.with_suffix(".html"))
    assert page.evaluate(f"import('zonestore/scales.js').then((scales) => scales.{call})") == pytest.approx(value)


def test_names_stay_text_in_svg(drawn, hostile):
    page = drawn("flame", hostile, "--kind", "cpu", name="flame.svg")
    titles = page.locator("svg svg title").all_text_contents()
    assert sorted(title.partition(": count")[0] for title in titles) == sorted(HOSTILE)
    assert not page.locator("parsererror, script, img, [onload]").count()


def test_an_empty_trace_says_so(drawn, tmp_path):
    zonestore.Writer(path := tmp_path / "empty.zones").close()
    for command in (["report"], ["flame"], ["histogram"], ["compare", path]):
        expect(drawn(*command, path).locator("main")).to_contain_text(re.compile("no (complete )?zones to show"))


def test_a_log_without_times_is_shown_by_counts(drawn, asked):
    path = SAMPLES / "sycl" / "made_ur_l0.log"
    page = drawn("report", path)
    assert cells(page, "Zones") == [[row["name"], count(row["count"])] for row in asked("stats", path)]
    expect(page.locator("#flame")).to_contain_text("widths are numbers of calls")
    page.get_by_label("Inverted").check()
    assert boxes(page)[0] == f"CPU ({asked('info', path)['zones']['cpu']} calls)"


def test_a_page_says_what_it_leaves_out(drawn, tmp_path):
    names = [f"name {number}" for number in range(8100)]
    with zonestore.Writer(path := tmp_path / "many.zones") as out:
        track = out.context("process").track("main")
        for number, name in enumerate(names):
            track.add(name, 10_000 * number, 1 + number)
    page = drawn("report", path)
    expect(page.locator("#zones")).to_contain_text("Left out: the 3,100 names with the least time")
    expect(page.locator("#flame")).to_contain_text("Left out: the narrowest 100 paths")
    page.get_by_label("Search names").fill("name 4000")
    expect(page.locator(".detail")).to_contain_text("only the names with the most time have charts")


def test_a_histogram_page_has_the_bins_of_the_command(drawn, asked, tracy):
    arguments = "histogram", tracy, "--kind", "gpu", "--bins", "7", "--scale", "linear"
    bins = [[f"{duration(b['low_ns'])} to {duration(b['high_ns'])}", count(b["count"])] for b in asked(*arguments)]
    assert marks(drawn(*arguments), "Histogram of durations") == bins


def test_a_comparison_has_the_verdicts_both_histograms_and_the_changed_paths(drawn, asked, tracy):
    slow = EXAMPLES / "cuda-slow.tracy"
    page, rows = drawn("compare", tracy, slow), asked("compare", tracy, slow)["rows"]
    expect(page.locator("#headline")).to_contain_text("Regression in 1 name")
    assert [[verdict, name, delta] for verdict, name, _, _, delta, _ in cells(page, "Verdicts")] == [
        ["! " * row["regressed"] + row["verdict"], row["name"], signed_duration(row["delta_ns"])] for row in rows
    ]
    # Each blur of the candidate takes longer than any of the base.
    bins = marks(page, "Histogram of durations")
    assert (bins[0][1:], bins[-1][1:]) == (["300", "0"], ["0", "300"])

    assert page.locator(".node.marked").all_text_contents() == ["blur"]
    page.get_by_label("Verdicts").get_by_text("shade").click()
    assert page.locator(".node.marked").all_text_contents() == ["shade"]

    page.locator("#kind").select_option("gpu")
    page.wait_for_function("() => location.hash.includes('kind')")
    page.reload()
    expect(page.locator(".full-name")).to_have_text("shade")
    expect(page.locator("#kind")).to_have_value("gpu")
    page.get_by_label("Only what changed").check()
    assert [row[1] for row in cells(page, "Verdicts")] == ["blur"]
    expect(box(page, "blur")).to_contain_class("worse")
    box(page, "blur").hover()
    (path,) = asked("flame", slow, "--base", tracy, "--name", "blur")
    sides = {"Base": duration(path["base_total_ns"]), "Candidate": duration(path["total_ns"])}
    assert tooltip(page) == ("blur", sides | {"Change": signed_duration(path["delta_total_ns"])})


def test_a_comparison_of_several_runs_shows_what_is_new_and_gone(visit, tmp_path):
    def run(name, steps, inner, inner_ns):
        with zonestore.Writer(path := tmp_path / f"{name}.zones") as out:
            track = out.context("process").track("main")
            for step in range(steps):
                track.add(f"step#{step}", 1000 * step, 900)
                track.add(inner, 1000 * step, inner_ns)
        return path

    old, new = HOSTILE[0], HOSTILE[1]
    also = (path for path in [run("b", 4, old, 300)])
    comparison = zonestore.compare(run("a", 4, old, 100), run("c", 8, new, 500), also_base=also, per="step")
    comparison.report().save(tmp_path / "diff.html")
    page = visit(tmp_path / "diff.html")
    assert {(row[1], row[0].removeprefix("! ")) for row in cells(page, "Verdicts")} >= {(new, "new"), (old, "gone")}
    assert boxes(page)[:2] == ["CPU (900 ns → 900 ns)", "step#N"]
    box(page, old).hover()
    assert tooltip(page) == (old, {"Base": "200 ns", "Candidate": "0 ns", "Change": "-200 ns"})


def test_a_comparison_charts_a_renamed_kernel_and_lists_groups(drawn, tmp_path):
    base, candidate = run(tmp_path), run(tmp_path, {"k0": None, "k0_v2": (50, 40 * US)})
    page = drawn("compare", base, candidate)
    assert figures(page.locator("#verdicts .detail"))["Was"] == "k0"
    bins = marks(page, "Histogram of durations")
    assert (bins[0][1:], bins[-1][1:]) == (["50", "0"], ["0", "50"])
    assert [row[1] for row in cells(drawn("compare", base, candidate, "--by", "context"), "Verdicts")] == ["GPU", "CPU"]


def test_a_history_has_a_plot_for_each_name(drawn, tmp_path):
    (folder := tmp_path / "private").mkdir()
    for night in range(8):
        run(tmp_path, {HOSTILE[0]: (50, (30 if night < 5 else 60) * US)}).rename(folder / f"12-0{night}.zones")
    page = drawn("history", folder)
    expect(page.locator("#changes")).to_contain_text("30.0 us to 60.0 us, from 12-05")
    assert page.locator("#changes circle").count() == 8 and "private" not in page.content()
    assert [row[0] for row in cells(page, "Names")][:2] == [HOSTILE[0], "c7"]
    page.locator('table[aria-label="Names"] tbody tr').nth(1).click()
    assert marks(page, "c7 over the runs") == [[f"12-0{night}", "27.0 us", "50"] for night in range(8)]


def test_a_notebook_shows_a_summary_and_a_working_flame_graph(visit, hostile, tmp_path):
    with zonestore.open(hostile) as trace:
        outputs = trace._repr_html_(), trace.plot_flame(kind="gpu")._repr_html_(), trace.plot_histogram()._repr_svg_()
    (path := tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{''.join(outputs)}", "utf-8")
    page = visit(path, scripted=False)
    expect(page.locator("p").first).to_contain_text("18 CPU and 18 GPU zones")
    assert HOSTILE[1] in page.locator("td").all_text_contents()
    expect(page.locator(".zonestore-plot")).to_contain_text("36 in all")
    expect(page.frame_locator("iframe").locator(".node.gpu")).to_have_count(len(HOSTILE))


def test_a_shared_gpu_has_its_own_table_and_its_idle_time_counts_once(drawn, tmp_path):
    with zonestore.Writer(path := tmp_path / "shared.zones") as out:
        for name, starts in {"game": (0, 90), "compositor": (5, 50)}.items():
            stream = out.context(name, "gpu", device="Adreno").track("queue")
            for start in starts:
                stream.add("batch", start, 10)
    page = drawn("report", path)
    assert cells(page, "Devices") == [["Adreno", "2", "100 ns", "35 ns", "65 ns", "35.0%"]]
    assert [row[:2] for row in cells(page, "Contexts")] == [["game", "Adreno"], ["compositor", "Adreno"]]
    assert cells(page, "What the host does while the GPU is idle") == [["(no zone)", "65 ns", "100.0%"]]
    page.locator("#context").select_option(label="game")
    assert cells(page, "Devices") == [["Adreno", "2", "100 ns", "20 ns", "65 ns", "20.0%"]]
