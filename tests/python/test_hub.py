"""The Hub and URLs, against a stand-in that the Hub's own client also accepts."""

import io
import subprocess
import sys
import threading
import zipfile
from unittest import mock

from sandbox import ROOT, SandboxTest, random_games
from stand_in_hub import TOKEN, StandInHub

ANALYSE = "analyse 4k3/8/8/8/8/8/4P3/4K3 w - - --model"


class Hub(SandboxTest):
    def setUp(self):
        super().setUp()
        self.hub = StandInHub()
        self.addCleanup(self.hub.stop)
        self.environment |= {"HF_ENDPOINT": self.hub.url, "HF_TOKEN": TOKEN}

    def python_client(self, code):
        quiet = {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        command = [sys.executable, "-c", f"from huggingface_hub import *; {code}"]
        subprocess.run(command, env=self.environment | quiet, check=True, capture_output=True)

    def publish(self, stored):
        files = {
            file.name: file.read_bytes() for file in (ROOT / "tests/stored" / stored).iterdir()
        }
        self.hub.repositories["me/net"] = files
        return self.chessformer(f"{ANALYSE} {ROOT / 'tests/stored' / stored}")

    def publish_games(self, *games):
        files = {f"train-{n}.pgn": f"{game}\n\n".encode() for n, game in enumerate(games)}
        self.hub.repositories["datasets/me/games"] = files
        (self.folder / "same.pgn").write_bytes(b"".join(files.values()))
        return self.shards_of("same.pgn")

    def test_the_official_client_uses_the_stand_in_and_shares_the_cache(self):
        self.python_client(
            "create_repo('me/a'); upload_file(path_or_fileobj=b'text', path_in_repo='a',"
            "repo_id='me/a')"
        )
        self.assertEqual(self.hub.repositories["me/a"], {"a": b"text"})
        expected = self.publish("1/run/best")
        for variable in ["HF_HUB_CACHE", "XDG_CACHE_HOME", "HF_HOME"]:
            with mock.patch.dict(self.environment, {variable: str(self.folder / variable)}):
                self.python_client("snapshot_download('me/net')")
                self.hub.requests.clear()
                self.assertEqual(self.chessformer(f"{ANALYSE} hf:me/net"), expected)
                self.assertEqual(self.hub.requests, [])
        self.chessformer("hub pull me/net")
        self.python_client("hf_hub_download('me/net', 'config.json', local_files_only=True)")

    def test_a_pull_that_fails_on_the_weights_leaves_the_cached_model_whole(self):
        expected = self.publish("1/run/best")
        self.chessformer("hub pull me/net")
        old, _ = self.hub.commit("me/net")
        newer = self.publish("pytorch")
        for methods in ["GET HEAD", "GET"]:
            self.hub.meddle = lambda it, methods=methods: (
                ".pt" in it.path and it.command in methods and it.reply(b"No", 400)
            )
            self.assertIn("cannot download", self.refusal("hub pull me/net"))
            self.assertEqual(self.chessformer(f"{ANALYSE} hf:me/net"), expected)
        self.hub.meddle = lambda _: False
        self.chessformer("hub pull me/net")
        self.assertEqual(self.chessformer(f"{ANALYSE} hf:me/net"), newer)
        self.assertEqual(self.chessformer(f"{ANALYSE} hf:me/net@{old}"), expected)

    def test_a_command_reads_one_commit_and_fetches_only_what_has_changed(self):
        games = random_games(3)
        newer, expected = self.publish_games(games[0], games[2]), self.publish_games(*games[:2])
        files = self.hub.repositories["datasets/me/games"]

        def move_on(handler):
            if "train-0" in handler.path:
                files["train-1.pgn"] = f"{games[2]}\n\n".encode()

        self.hub.meddle = move_on
        self.assertEqual(self.shards_of("hf:me/games"), expected)
        self.hub.requests.clear()
        self.assertEqual(self.shards_of("hf:me/games"), newer)
        fetched = [path for how, path, _ in self.hub.requests if how == "GET" and ".pgn" in path]
        self.assertEqual([path.rpartition("/")[2] for path in fetched], ["train-1.pgn"])

    def test_a_busy_server_is_asked_again_and_a_silent_one_is_given_up(self):
        expected = self.publish_games(*random_games(1))
        url = f"{self.hub.url}/datasets/me/games/resolve/main/train-0.pgn"
        for source, times in [(url, 1), ("hf:me/games", 5)]:
            busy = [429] * times
            self.hub.meddle = lambda it, busy=busy: (
                busy and it.reply(b"", busy.pop(), {"Retry-After": 0})
            )
            self.assertEqual(self.shards_of(source), expected)
        ended = threading.Event()
        self.addCleanup(ended.set)
        self.hub.meddle = lambda _: ended.wait()
        self.environment["HF_HUB_DOWNLOAD_TIMEOUT"] = "1"
        self.assertEqual(self.shards_of("hf:me/games"), expected)
        self.assertIn("timed out", self.refusal(f"tokenize {url}?other -o other"))
        self.assertIn("sent nothing", self.refusal("hub pull me/net"))

    def test_offline_mode_and_a_token_file_are_obeyed(self):
        expected = self.publish_games(*random_games(1))
        (self.folder / "token").write_text(self.environment.pop("HF_TOKEN") + "\n")
        self.environment["HF_TOKEN_PATH"] = "token"
        self.shards_of("hf:me/games")
        self.assertEqual(self.hub.requests.pop()[2]["Authorization"], f"Bearer {TOKEN}")
        self.hub.requests.clear()
        self.environment["HF_HUB_OFFLINE"] = "1"
        self.assertEqual(self.shards_of("hf:me/games"), expected)
        self.assertIn("HF_HUB_OFFLINE", self.refusal(f"{ANALYSE} hf:me/net"))
        self.assertEqual(self.hub.requests, [])

    def test_files_past_the_first_thousand_are_found(self):
        expected = self.publish_games(*random_games(1))
        files = self.hub.repositories["datasets/me/games"]
        self.hub.repositories["datasets/me/games"] = {f"{n}.md": b"" for n in range(1500)} | files
        self.assertEqual(self.shards_of("hf:me/games"), expected)

    def test_the_token_stays_with_the_hub_and_refusals_say_why(self):
        expected, store = self.publish("1/run/best"), StandInHub()
        self.addCleanup(store.stop)
        store.commits = self.hub.commits
        self.hub.meddle = lambda it: (
            it.command == "GET"
            and "/resolve/" in it.path
            and it.reply(b"", 302, {"Location": store.url + it.path})
        )
        self.assertEqual(self.chessformer(f"{ANALYSE} hf:me/net"), expected)
        self.assertEqual({headers["Authorization"] for *_, headers in store.requests}, {None})

        self.hub.meddle = lambda it: it.reply(b"", 403, {"X-Error-Code": "GatedRepo"})
        self.assertIn("ask for access", self.refusal("hub pull me/net"))
        self.hub.meddle = lambda it: it.path.endswith("/create") and it.reply({}, 403)
        self.chessformer("hub push builtin me/net --update")
        self.assertIn("--public", self.refusal("hub push builtin me/net --update --public"))

    def test_a_pushed_model_comes_back_and_then_works_offline(self):
        stored = ROOT / "tests/stored/1/run"
        self.chessformer("hub push builtin me/net")
        self.assertEqual(self.hub.private, {"me/net": True})
        self.assertEqual(
            self.chessformer(f"{ANALYSE} hf:me/net"), self.chessformer(f"{ANALYSE} builtin")
        )

        self.assertIn("--update", self.refusal(f"hub push {stored} me/net"))
        self.chessformer(f"hub push {stored} me/net --update")
        files = self.hub.repositories["me/net"]
        self.assertEqual(sorted(files), ["README.md", "config.json", "model.safetensors"])
        card = files["README.md"].decode()
        self.assertIn("chessformer play --model hf:me/net", card)
        self.assertNotIn(str(ROOT), card)

        self.chessformer("hub pull me/net -o pulled")
        self.assertIn("already holds a model", self.refusal("hub pull me/net -o pulled"))
        self.hub.stop()
        for model in ["hf:me/net", "pulled"]:
            self.assertEqual(
                self.chessformer(f"{ANALYSE} {model}"), self.chessformer(f"{ANALYSE} {stored}")
            )

    def test_a_model_with_only_a_state_dict_is_downloaded(self):
        stored = ROOT / "tests/stored/pytorch"
        self.hub.repositories["me/old"] = {
            file.name: file.read_bytes() for file in stored.iterdir()
        }
        expected = self.chessformer(f"{ANALYSE} {stored}")
        self.assertEqual(self.chessformer(f"{ANALYSE} hf:me/old"), expected)
        self.assertIn("check the name", self.refusal(f"{ANALYSE} hf:me/absent"))
        self.assertIn("expected hf:OWNER/NAME", self.refusal(f"{ANALYSE} hf:../name"))
        self.hub.stop()
        self.assertEqual(self.chessformer(f"{ANALYSE} hf:me/old"), expected)

    def test_the_token_is_never_printed(self):
        for token in ["hf_wRoNg", "hf_wRoNg\nrest"]:
            self.environment["HF_TOKEN"] = token
            self.assertNotIn("wRoNg", self.refusal("hub push builtin me/net"))
            self.assertNotIn("wRoNg", self.refusal("hub pull me/net"))
        del self.environment["HF_TOKEN"]
        self.assertIn("HF_TOKEN", self.refusal("hub push builtin me/net"))

    def test_a_split_is_read_a_file_at_a_time_and_then_offline(self):
        games = [f"{game}\n\n".encode() for game in random_games(3)]
        names = ["train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"]
        files = {f"data/{name}.pgn": game for name, game in zip(names, games, strict=True)}
        self.hub.repositories["datasets/me/games"] = files | {"README.md": b"Games"}
        self.chessformer("annotate hf:me/games:train -o labels.jsonl --depth 1 --limit 3")
        self.assertFalse(any(names[1] in path for _, path, _ in self.hub.requests))
        self.assertIn("one of test, train", self.refusal("tokenize hf:me/games:val -o other"))

        (self.folder / "train.pgn").write_bytes(games[0] + games[1])
        expected = self.shards_of("train.pgn")
        self.assertEqual(self.shards_of("hf:me/games"), expected)
        self.hub.stop()
        self.assertEqual(self.shards_of("hf:me/games:train"), expected)

    def test_a_broken_download_goes_on_unless_the_file_has_changed(self):
        def zipped(games):
            self.write_games("games.pgn", games)
            with zipfile.ZipFile(archive := io.BytesIO(), "w") as opened:
                opened.write(self.folder / "games.pgn", "games.pgn")
            return archive.getvalue()

        games = random_games(6)
        for name, begun, asks_for in [("same", games, "bytes=1000-"), ("changed", games[1:], None)]:
            url = f"{self.hub.url}/{name}/resolve/main/games.zip?key=sEcReT"
            self.hub.repositories[name], self.hub.break_after = {"games.zip": zipped(begun)}, 1000
            complaint = self.refusal(f"tokenize {url} -o other")
            self.assertIn("broke off", complaint)
            self.assertNotIn("sEcReT", complaint)
            self.hub.repositories[name], self.hub.break_after = {"games.zip": zipped(games)}, None
            self.assertEqual(self.shards_of(url), self.shards_of("games.pgn"))
            if asks_for:
                self.assertEqual(self.hub.requests[-1][2]["Range"], asks_for)
        self.hub.stop()
        self.assertEqual(self.shards_of(url), self.shards_of("games.pgn"))
