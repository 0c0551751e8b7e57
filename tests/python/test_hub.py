"""The Hub and URLs, against a stand-in that the Hub's own client also accepts."""

import io
import subprocess
import sys
import zipfile

from sandbox import ROOT, SandboxTest, random_games
from stand_in_hub import TOKEN, StandInHub

ANALYSE = "analyse 4k3/8/8/8/8/8/4P3/4K3 w - - --model"


class Hub(SandboxTest):
    def setUp(self):
        super().setUp()
        self.hub = StandInHub()
        self.addCleanup(self.hub.stop)
        self.environment |= {"HF_ENDPOINT": self.hub.url, "HF_TOKEN": TOKEN}

    def test_the_official_client_can_upload_to_the_stand_in(self):
        upload = (
            "import sys; from huggingface_hub import CommitOperationAdd as Add, HfApi;"
            "files = [Add('a', b'text'), Add('b', bytes(int(sys.argv[2])))]; hub = HfApi();"
            "hub.create_repo(sys.argv[1]);"
            "hub.create_commit(sys.argv[1], files, commit_message='m')"
        )
        quiet = {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        for name, self.hub.part_size, size in [("me/whole", None, 900), ("me/parts", 80, 901)]:
            command = [sys.executable, "-c", upload, name, str(size)]
            subprocess.run(command, env=self.environment | quiet, check=True, capture_output=True)
            self.assertEqual(self.hub.repositories[name], {"a": b"text", "b": bytes(size)})

    def test_a_pushed_model_comes_back_and_then_works_offline(self):
        stored = ROOT / "tests/stored/1/run"
        self.hub.part_size = 200_000
        self.chessformer("hub push builtin me/net")
        self.assertEqual(self.hub.private, {"me/net": True})
        self.assertEqual(
            self.chessformer(f"{ANALYSE} hf:me/net"), self.chessformer(f"{ANALYSE} builtin")
        )

        self.hub.part_size = None
        self.assertIn("--update", self.refusal(f"hub push {stored} me/net"))
        self.chessformer(f"hub push {stored} me/net --update")
        files = self.hub.repositories["me/net"]
        self.assertEqual(sorted(files), ["README.md", "config.json", "model.safetensors"])
        card = files["README.md"].decode()
        self.assertIn("chessformer play --model hf:me/net", card)
        self.assertNotIn(str(ROOT), card)
        to_store = [headers for _, headers in self.hub.requests if "localhost" in headers["Host"]]
        self.assertEqual({headers["Authorization"] for headers in to_store}, {None})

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
        self.assertFalse(any(names[1] in path for path, _ in self.hub.requests))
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
                self.assertEqual(self.hub.requests[-1][1]["Range"], asks_for)
        self.hub.stop()
        self.assertEqual(self.shards_of(url), self.shards_of("games.pgn"))
