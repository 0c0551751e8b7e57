"""The web server's routes and guards, without a browser."""

import http.client
import json
import threading

import chess
from sandbox import SandboxTest


class Api(SandboxTest):
    def setUp(self):
        super().setUp()
        self.server, self.url = self.serve()

    def ask(self, path, body=None, **headers):
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"))
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, sent, headers)
        with connection.getresponse() as response:
            return response.status, json.load(response)

    def call(self, route, body=None):
        status, answer = self.ask(f"/api/{route}", body)
        self.assertEqual(status, 200, answer)
        return answer

    def test_a_game_through_chessmads_routes(self):
        self.assertTrue(self.url.startswith("http://127.0.0.1:"))
        state = self.call("new", {"humanColor": "black", "difficulty": "easy"})
        for _ in range(5):
            board = chess.Board(state["fen"])
            self.assertEqual(board.turn, chess.BLACK)
            self.assertEqual(set(state["legalMoves"]), {move.uci() for move in board.legal_moves})
            if state["result"]:
                break
            state = self.call("move", {"move": state["legalMoves"][0]})
        self.assertEqual(self.call("state"), state)
        self.assertEqual((state["humanColor"], state["difficulty"]), ("black", "easy"))

    def test_an_error_is_json_and_leaves_the_game_as_it_was(self):
        before = self.call("move", {"move": "e2e4"})
        for status, path, body, headers in [
            (400, "move", {"move": "e2e4"}, {}),
            (400, "move", {"move": 7}, {}),
            (400, "move", b"{not json", {}),
            (400, "new", [], {}),
            (400, "new", {"difficulty": "grandmaster"}, {}),
            (400, "new", {"opponent": "uci:/bin/true"}, {}),
            (400, "new", {"fen": "8/8/8/8/8/8/8/8 w - -"}, {}),
            (400, "new", {"pgn": "1. e4 e4"}, {}),
            (400, "new", {"pgn": "1. " + "Nf3 Nf6 Ng1 Ng8 " * 300}, {}),
            (400, "analyse", {"ply": 99}, {}),
            (400, "train", {"games": 51}, {}),
            (400, "train", {"games": 0}, {}),
            (403, "new", {}, {"Origin": "http://example.com"}),
            (403, "new", {}, {"Origin": "null"}),
            (403, "state", None, {"Host": "localhost.example.com"}),
            (404, "../Cargo.toml", None, {}),
            (405, "new", None, {}),
            (413, "new", b" " * 3_000_000, {}),
            (413, "new", b"{}", {"Content-Length": str(10**15)}),
        ]:
            found, answer = self.ask(f"/api/{path}", body, **headers)
            self.assertEqual((found, list(answer)), (status, ["error"]), (path, headers))
            self.assertEqual(self.call("state"), before)

    def test_analysis_gives_the_policy_and_what_each_move_attends_to(self):
        fen = "4k3/p7/8/3q4/4P3/8/P7/4K3 w - - 0 1"
        moves = self.call("analyse", {"fen": fen})["moves"]
        self.assertEqual(moves[0]["san"], "exd5")
        self.assertAlmostEqual(sum(move["policy"] for move in moves), 1, places=4)
        occupied = {chess.square_name(square) for square in chess.Board(fen).piece_map()}
        self.assertEqual(set(moves[0]["attention"]), occupied)
        self.assertAlmostEqual(sum(moves[0]["attention"].values()), 1, places=4)
        self.assertNotEqual(moves[0]["attention"], moves[1]["attention"])
        self.assertEqual(self.call("analyse", {"fen": fen, "stockfish": True})["san"], "exd5")

    def test_learning_goes_on_beside_a_game_and_survives_a_restart(self):
        order = {"games": 12, "difficulty": "hard"}
        training = threading.Thread(target=self.call, args=["train", order])
        training.start()
        while training.is_alive() and not self.call("learning")["training"]:
            pass
        self.assertEqual(self.ask("/api/train", order)[0], 409)
        self.call("new", {"opponent": "classic", "difficulty": "easy"})
        self.assertTrue(self.call("move", {"move": "e4"})["learning"]["training"])
        self.call("resign", {})
        training.join()
        learned = self.call("learning")
        self.assertEqual((learned["games"], learned["training"]), (13, None))
        self.server.kill()
        _, self.url = self.serve()
        self.assertEqual(self.call("learning"), learned)

    def test_a_learning_file_that_cannot_be_read_is_never_overwritten(self):
        self.call("new", {"opponent": "classic"})
        (self.folder / "learning.json").write_text("precious")
        self.assertIn("cannot be read", self.call("resign", {})["warning"])
        self.assertEqual(self.ask("/api/train", {"games": 1})[0], 409)
        self.assertEqual((self.folder / "learning.json").read_text(), "precious")
        self.assertIn("unreadable", self.call("new", {})["learning"])

    def test_it_needs_no_stockfish_and_only_one_thread(self):
        self.environment["STOCKFISH"] = "absent"
        _, self.url = self.serve("--threads", "1", "--search", "mcts", "--nodes", "30")
        state = self.call("move", {"move": "e4"})
        self.assertEqual((state["hasStockfish"], len(state["history"])), (False, 3))
        self.assertIn("nodes 30", state["players"]["black"])
        self.assertEqual(self.call("train", {"games": 1, "difficulty": "easy"})["games"], 1)
