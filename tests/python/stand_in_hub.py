"""The parts of the Hub's API that are used, and plain downloads, on loopback."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "hf_sEcReT0123"


class StandInHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # The store of large files, under a name that the token must not be sent to.
        self.store_url = f"http://localhost:{self.server_port}"
        self.repositories, self.private, self.parts, self.large = {}, {}, {}, {}
        self.part_size = None
        self.break_after = None
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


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

    def body(self):
        self.server.requests.append((self.path, self.headers))
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def do_GET(self):
        self.body()
        hub = self.server
        if name := self.path.partition("/api/")[2].removesuffix("/revision/main"):
            files = [{"rfilename": file} for file in hub.repositories.get(name, [])]
            return self.reply({"sha": "0", "siblings": files}, 200 if files else 404)
        name, _, file = self.path[1:].partition("?")[0].partition("/resolve/main/")
        files = hub.repositories.get(name, {})
        if file not in files:
            return self.reply(b"", 404)
        content, etag = files[file], f'"{hashlib.sha1(files[file]).hexdigest()}"'
        headers = {"ETag": etag, "X-Repo-Commit": hashlib.sha1(repr(files).encode()).hexdigest()}
        asked = re.match(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not asked or self.headers.get("If-Range", etag) != etag:
            return self.reply(content, 200, headers, hub.break_after)
        first, last = int(asked[1]), int(asked[2] or len(content) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        self.reply(content[first : last + 1], 206, headers)

    do_HEAD = do_GET

    def do_PUT(self):
        self.server.parts[self.path] = self.body()
        self.reply(b"", headers={"ETag": self.path})

    def do_POST(self):
        hub, body = self.server, self.body()
        if self.path == "/complete":
            request = json.loads(body)
            parts = [hub.parts[part["etag"]] for part in request["parts"]]
            hub.parts[f"/{request['oid']}"] = b"".join(parts)
            return self.reply({})
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply({"error": f"{self.headers['Authorization']} is invalid"}, 401)
        if commit := re.match(r"/api/models/(.*)/commit/main", self.path):
            return self.commit(commit[1], body)
        request = json.loads(body)
        if self.path == "/api/repos/create":
            name = f"{request['organization']}/{request['name']}"
            status = 409 if name in hub.repositories else 200
            hub.repositories.setdefault(name, {})
            hub.private.setdefault(name, request.get("private"))
            self.reply({"url": f"{hub.url}/{name}"}, status)
        elif self.path.endswith("/preupload/main"):
            files = [
                {"path": file["path"], "uploadMode": mode, "shouldIgnore": False}
                for file in request["files"]
                for mode in ["lfs" if b"\0" in base64.b64decode(file["sample"]) else "regular"]
            ]
            self.reply({"files": files})
        elif self.path.endswith(".git/info/lfs/objects/batch"):
            self.reply({"objects": [self.actions(each) for each in request["objects"]]})
        elif self.path == "/verify":
            content = hub.large[request["oid"]] = hub.parts[f"/{request['oid']}"]
            self.reply({}, 200 if hashlib.sha256(content).hexdigest() == request["oid"] else 400)
        else:
            self.reply({}, 404)

    def actions(self, wanted):
        hub = self.server
        if wanted["oid"] in hub.large:
            return wanted
        upload = {"href": f"{hub.store_url}/{wanted['oid']}"}
        if hub.part_size:
            numbers = range(1, -(-wanted["size"] // hub.part_size) + 1)
            header = {str(number): f"{upload['href']}/{number}" for number in numbers}
            header["chunk_size"] = str(hub.part_size)
            upload = {"href": f"{hub.store_url}/complete", "header": header}
        return wanted | {"actions": {"upload": upload, "verify": {"href": f"{hub.url}/verify"}}}

    def commit(self, name, body):
        files = self.server.repositories[name]
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "lfsFile":
                files[line["value"]["path"]] = self.server.large[line["value"]["oid"]]
        self.reply({"commitUrl": f"{self.server.url}/{name}/commit/0", "commitOid": "0"})
