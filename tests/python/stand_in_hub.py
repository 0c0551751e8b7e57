"""The parts of the Hub's API that are used, and plain downloads, on loopback."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

TOKEN = "hf_sEcReT0123"
PAGE = 1000


def digest(content):
    return hashlib.sha1(content).hexdigest()


class StandInHub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.private, self.commits = {}, {}, {}
        self.break_after = None
        # Sees each request first, and returns whether it has dealt with it.
        self.meddle = lambda handler: False
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def commit(self, name, revision="main"):
        """The id and files of a revision, which are kept when `main` moves on."""
        if revision == "main" and name in self.repositories:
            revision = digest(repr(self.repositories[name]).encode())
            self.commits[revision] = dict(self.repositories[name])
        return revision, self.commits.get(revision)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200, headers=None, sent=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: 0 if self.command == "HEAD" else sent])
        return True

    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers))
        if hub.meddle(self):
            return None
        path, _, query = unquote(self.path).partition("?")
        if api := re.match(r"/api/(?:models/)?(.*?)(?:/(revision|tree)/(.*))?$", path):
            return self.describe(api[1], api[2], api[3] or "main", query)
        name, revision, file = re.match(r"/(.*)/resolve/(.*?)/(.*)", path).groups()
        commit, files = hub.commit(name, revision)
        if file not in (files or {}):
            return self.reply(b"", 404)
        content, etag = files[file], f'"{digest(files[file])}"'
        headers = {"ETag": etag, "X-Repo-Commit": commit}
        asked = re.match(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not asked or self.headers.get("If-Range", etag) != etag:
            return self.reply(content, 200, headers, hub.break_after)
        first, last = int(asked[1]), int(asked[2] or len(content) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        return self.reply(content[first : last + 1], 206, headers)

    do_HEAD = do_GET

    def describe(self, name, what, revision, query):
        commit, files = self.server.commit(name, revision)
        if files is None:
            return self.reply({}, 404)
        if what != "tree":
            siblings = [{"rfilename": file} for file in files][:PAGE]
            return self.reply({"id": name, "sha": commit, "siblings": siblings})
        first = int(query.partition("cursor=")[2] or 0)
        entries = [
            {"type": "file", "oid": digest(content), "size": len(content), "path": file}
            for file, content in files.items()
        ]
        following = f"{self.server.url}{self.path.partition('?')[0]}?cursor={first + PAGE}"
        link = {"Link": f'<{following}>; rel="next"'} if first + PAGE < len(entries) else {}
        return self.reply(entries[first : first + PAGE], 200, link)

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if hub.meddle(self):
            return
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.reply({"error": f"{self.headers['Authorization']} is invalid"}, 401)
        elif commit := re.match(r"/api/models/(.*)/commit/main", self.path):
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    content = base64.b64decode(line["value"]["content"])
                    hub.repositories[commit[1]][line["value"]["path"]] = content
            self.reply({"commitUrl": f"{hub.url}/{commit[1]}/commit/0", "commitOid": "0"})
        elif self.path == "/api/repos/create":
            request = json.loads(body)
            name = f"{request['organization']}/{request['name']}"
            status = 409 if name in hub.repositories else 200
            hub.repositories.setdefault(name, {})
            hub.private.setdefault(name, request.get("private"))
            self.reply({"url": f"{hub.url}/{name}"}, status)
        elif self.path.endswith("/preupload/main"):
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            self.reply({"files": [file | mode for file in json.loads(body)["files"]]})
        else:
            self.reply({}, 404)
