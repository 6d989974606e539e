"""Serves the working directory with byte ranges, and logs the bytes sent. GDAL can block an in-process server.

A query asks for faults: `fault` (a status, or `cut`) for `times` requests after the first `after`; `ranges=no`; and
`head=no`, as for a URL that is signed for GET alone.
"""

import re
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

REQUESTS = Counter()


class Ranges(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        path, query = Path(Path(url.path).name), dict(parse_qsl(url.query))
        REQUESTS[self.path] += 1
        is_failing = 0 < REQUESTS[self.path] - int(query.get("after", 0)) <= int(query.get("times", 10**9))
        fault = query.get("fault") if is_failing else None
        if fault not in (None, "cut"):
            return self.send_error(int(fault))
        if self.command == "HEAD" and "head" in query:
            return self.send_error(403)
        if not path.is_file():
            return self.send_error(404)
        content = path.read_bytes()
        asked = "ranges" not in query and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        part = content[int(asked[1]) : int(asked[2]) + 1] if asked else content
        self.send_response(206 if asked else 200)
        if asked:
            self.send_header("Content-Range", f"bytes {asked[1]}-{int(asked[1]) + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(part)))
        self.send_header("Accept-Ranges", "bytes")
        self.end_headers()
        if self.command == "GET":
            with Path("sent.log").open("a") as log:
                print(len(part), file=log)
            self.wfile.write(part[: len(part) // 2] if fault else part)

    do_HEAD = do_GET


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Ranges)
    print(server.server_port, flush=True)
    server.serve_forever()
