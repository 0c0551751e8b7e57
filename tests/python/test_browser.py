"""The board and the reports, in headless Chromium. Any console error fails a test."""

import io
import os
import re
import shutil

import chess
import chess.engine
import chess.pgn
from playwright.sync_api import expect, sync_playwright
from sandbox import SandboxTest

expect.set_options(timeout=20_000)
MARKUP = "<img src=x onerror=console.error(1)>"
IMPORTED = f"""[White "{MARKUP}"]
[Black "Student"]
[Result "1-0"]

1. e4 e5 {{{MARKUP} [%clk 0:01:00]}} 2. Bc4 Nc6 3. Qh5 Nf6 4. Qxf7# 1-0
"""


class Browser(SandboxTest):
    @classmethod
    def setUpClass(cls):
        playwright = sync_playwright().start()
        cls.addClassCleanup(playwright.stop)
        cls.browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

    def setUp(self):
        super().setUp()
        _, self.url = self.serve()
        self.page = self.browser.new_page(viewport={"width": 1400, "height": 860})
        self.addCleanup(self.page.close)
        self.errors = []
        self.page.on("pageerror", self.errors.append)
        self.page.on("console", self.hear)
        self.page.on("request", lambda sent: self.is_ours(sent.url) or self.errors.append(sent.url))
        self.page.goto(self.url)
        self.expect_status("Your move.")

    def tearDown(self):
        self.assertEqual(self.errors, [])

    def hear(self, said):
        # A question about a move that has just been taken back is refused, and the page expects so.
        is_overtaken = said.location["url"].endswith("/api/analyse") and "400" in said.text
        if said.type == "error" and not is_overtaken:
            self.errors.append(said.text)

    def is_ours(self, url):
        return url.startswith((self.url, "data:", "blob:", "file:"))

    def expect_status(self, text):
        expect(self.page.locator("#status")).to_contain_text(text)

    def expect_board(self, board):
        """The pieces as they are drawn, and not only as the server holds them."""
        expect(self.page.locator("#fen")).to_have_value(board.fen())
        expected = {
            chess.square_name(square): f"{chess.COLOR_NAMES[piece.color]} {name}"
            for square, piece in board.piece_map().items()
            for name in [chess.piece_name(piece.piece_type)]
        }
        pieces = self.page.locator("cg-board piece")
        # A piece that is still moving or fading has a further class.
        for _ in range(400):
            drawn = pieces.evaluate_all("all => all.map(piece => [piece.cgKey, piece.className])")
            if sorted(map(tuple, drawn)) == sorted(expected.items()):
                return
            self.page.wait_for_timeout(50)
        self.fail(f"the board shows {drawn}")

    def point(self, square):
        box = self.page.locator("cg-board").bounding_box()
        file, rank = "abcdefgh".index(square[0]), 8 - int(square[1])
        if self.page.locator("#board.orientation-black").count():
            file, rank = 7 - file, 7 - rank
        side = box["width"] / 8
        return box["x"] + (file + 0.5) * side, box["y"] + (rank + 0.5) * side

    def click(self, uci):
        for square in [uci[:2], uci[2:4]]:
            self.page.mouse.click(*self.point(square))
        if uci[4:]:
            self.page.click(f"#promotion [value={uci[4]}]")

    def drag(self, uci):
        self.page.mouse.move(*self.point(uci[:2]))
        self.page.mouse.down()
        self.page.mouse.move(*self.point(uci[2:4]), steps=4)
        self.page.mouse.up()
        if uci[4:]:
            self.page.click(f"#promotion [value={uci[4]}]")

    def new_game(self, fen="", **choices):
        self.page.click("#open-new")
        for name, value in choices.items():
            self.page.select_option(f"#new [name={name}]", value)
        self.page.fill("#new [name=fen]", fen)
        self.page.click("#new .primary")
        expect(self.page.locator("#new")).to_be_hidden()

    def test_a_game_is_played_to_mate_by_mouse(self):
        program = os.environ.get("STOCKFISH") or shutil.which("stockfish") or "/usr/games/stockfish"
        adviser = chess.engine.SimpleEngine.popen_uci(program)
        self.addCleanup(adviser.quit)
        self.new_game(humanColor="black", difficulty="easy")
        moves = self.page.locator("#moves button")
        for played in range(1, 400, 2):
            expect(moves).to_have_count(played)
            board = chess.Board(self.page.input_value("#fen"))
            move = adviser.play(board, chess.engine.Limit(nodes=30_000)).move
            (self.drag if played % 4 == 1 else self.click)(move.uci())
            board.push(move)
            if board.is_game_over():
                break
        self.expect_status("Black wins by checkmate. 0-1")
        # The board keeps the marks of earlier moves, hidden.
        expect(self.page.locator("square.check:visible")).to_have_count(1)
        self.page.reload()
        self.expect_board(board)

    def test_castling_en_passant_and_an_under_promotion(self):
        board = chess.Board("r3k3/3p3P/8/4P3/8/8/8/4K2R w Kq - 0 1")
        self.new_game(board.fen(), humanColor="both")
        self.page.mouse.click(*self.point("e5"))
        expect(self.page.locator("square.move-dest:visible")).to_have_count(1)
        # The king is dropped on its rook the second time.
        for uci in ["e1g1", "e8a8", "g1g2", "d7d5", "e5d6", "c8b8"]:
            self.click(uci)
            board.push_uci(uci.replace("e8a8", "e8c8"))
            self.expect_board(board)
        expect(self.page.locator("square.last-move:visible")).to_have_count(2)
        self.drag("h7h8")
        expect(self.page.locator("#promotion button")).to_have_count(4)
        self.page.keyboard.press("Escape")
        self.expect_board(board)
        self.drag("h7h8n")
        board.push_uci("h7h8n")
        self.expect_board(board)

    def test_an_imported_game_is_text_and_can_be_replayed_and_saved(self):
        self.page.click("#open-import")
        self.page.fill("#import textarea", IMPORTED)
        self.page.click("#import .primary")
        self.expect_status("White wins by checkmate")
        expect(self.page.locator("#moves .blunder")).to_have_text("Nf6??")
        expect(self.page.locator("#graph circle.blunder")).to_have_count(1)
        expect(self.page.locator("#bottom-player span")).to_have_text(MARKUP)

        board = chess.Board()
        self.page.keyboard.press("Home")
        self.expect_board(board)
        for san in ["e4", "e5"]:
            self.page.keyboard.press("ArrowRight")
            board.push_san(san)
            self.expect_board(board)
        expect(self.page.locator("#remark")).to_contain_text(MARKUP)
        self.assertEqual(self.page.locator("img").count(), 0)
        self.click("g1f3")
        self.expect_board(board)

        with self.page.expect_download() as download:
            self.page.click("#save-pgn")
        saved, original = (
            chess.pgn.read_game(io.StringIO(text))
            for text in [download.value.path().read_text(), IMPORTED]
        )
        self.assertEqual(saved.headers, original.headers)
        self.assertEqual(list(saved.mainline_moves()), list(original.mainline_moves()))

    def test_the_networks_thoughts_are_shown_and_can_be_hidden(self):
        expect(self.page.locator("#verdicts")).to_have_text(
            re.compile("Network: .*Stockfish: ", re.S)
        )
        arrows = self.page.locator(".cg-shapes line")
        self.assertGreater(
            len(set(arrows.evaluate_all("all => all.map(a => a.getAttribute('stroke-width'))"))), 1
        )
        self.page.hover("#candidates tr:first-child")
        expect(arrows).to_have_count(1)
        expect(self.page.locator("square.gaze-4:visible").first).to_be_visible()
        self.page.uncheck("#shows-thoughts")
        self.page.reload()
        self.expect_status("Your move.")
        expect(self.page.locator("#graph")).to_be_hidden()
        expect(arrows).to_have_count(0)

    def test_a_phone_can_type_moves_take_them_back_and_resign(self):
        self.page.set_viewport_size({"width": 360, "height": 740})
        box = self.page.locator("#typed input")
        box.fill("nf3")
        box.press("Enter")
        expect(self.page.locator("#moves button")).to_have_count(2)
        self.page.click("#undo")
        self.expect_board(chess.Board())
        box.fill("e5")
        box.press("Enter")
        expect(self.page.locator("#notice")).to_contain_text("e5 is not legal here")
        self.assertIn("400", self.errors.pop())
        self.page.click("#flip")
        self.click("e2e4")
        expect(self.page.locator("#moves button")).to_have_count(2)
        self.page.click("#resign")
        self.expect_status("Black wins by resignation")
        self.assertEqual(self.page.evaluate("document.documentElement.scrollWidth"), 360)

    def test_two_players_meet_while_the_classic_player_trains(self):
        self.page.fill("#train [name=games]", "3")
        self.page.click("#train button")
        self.new_game("k7/8/1K6/8/8/8/8/7R b - - 0 1", humanColor="none", difficulty="max")
        expect(self.page.locator("#top-player")).to_contain_text("Classic, medium")
        self.expect_status("White wins by checkmate")
        expect(self.page.locator("#learned")).to_contain_text("from 4 games")

    def test_reports_stand_alone_and_runs_can_be_compared(self):
        for run in ["runs/first", "runs/<b>second"]:
            self.train(run, 15)
        self.page.goto((self.folder / "runs/first/report.html").as_uri())
        for title in ["loss", "top-1 accuracy", "learning rate", "positions a second"]:
            expect(self.page.get_by_role("img", name=title, exact=True)).to_be_visible()
        expect(self.page.locator("svg").first.locator("circle")).to_have_count(6)
        expect(self.page.locator("pre")).to_contain_text("batch_size = 16")

        self.page.goto(f"{self.url}/runs")
        expect(self.page.locator("svg").first.locator("polyline")).to_have_count(4)
        self.page.get_by_label("runs/first").uncheck()
        self.page.click("button")
        expect(self.page.locator("tr > td:first-child")).to_have_text(["runs/<b>second"])

    def test_evals_plots_are_pictures_of_its_figures(self):
        fen = "7k/p5pp/8/8/8/8/8/1R5K b - - 0 1"
        rows = f"a,{fen},a7a6 b1b8,500\nb,{fen},h7h6 b1b6,900"
        (self.folder / "puzzles.csv").write_text(rows)
        for arguments, texts in [
            ("puzzles puzzles.csv", ["rated 400 to 799 (1)", "100", "all puzzles (2)", "50"]),
            ("--opponent random --games 4", ["against random", "all of these"]),
        ]:
            self.chessformer(f"eval {arguments} --plot plot.svg")
            self.page.goto((self.folder / "plot.svg").as_uri())
            expect(self.page.locator("text")).to_contain_text(texts)
