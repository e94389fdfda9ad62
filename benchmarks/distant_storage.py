"""A folder served as an S3 bucket with a cloud's delays: distant_storage.py FOLDER PORT

It is for timing alone. A real server would take more of two cores than the job does, so this one
checks no signature and no checksum. The tests of faults use a real one.

A client whose access key is `NAME-at-N` shares a link of N MB/s among all its connections.
GET /traffic gives the requests and the bytes since it was last asked.
"""

import json
import os
import re
import shutil
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import uuid4
from xml.etree import ElementTree
from xml.sax.saxutils import escape

LATENCY_SECONDS, CONNECTION_BYTES_PER_SECOND = 0.030, 85e6
PAGE_KEYS = 1000

BUCKET = Path(sys.argv[1]).resolve()
DRAFTS = BUCKET.with_name(f"{BUCKET.name}-uploads")
traffic, link_is_free_at, lock = Counter(), Counter(), threading.Lock()


def element(name, *children, **texts):
    inner = [*children, *(f"<{tag}>{escape(str(text))}</{tag}>" for tag, text in texts.items())]
    return f"<{name}>{''.join(inner)}</{name}>"


def etag(path):
    status = path.stat()
    return f'"{status.st_ino}-{status.st_mtime_ns}"'


def byte_range(header, size):
    first, _, last = header.removeprefix("bytes=").partition("-")
    return range(size)[int(first) : int(last) + 1 if last else None]


def append_to(file, source, span):
    with open(source, "rb") as opened:
        while span:
            span = span[os.sendfile(file.fileno(), opened.fileno(), span.start, len(span)) :]


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *arguments):
        pass

    def parse_request(self):
        is_parsed = super().parse_request()
        if is_parsed:
            url = urlsplit(self.path)
            self.began, self.size = time.monotonic(), int(self.headers.get("Content-Length", 0))
            self.query = {name: values[0] for name, values in parse_qs(url.query, True).items()}
            self.file = BUCKET / unquote(url.path).removeprefix("/bucket").lstrip("/")
        return is_parsed

    def reply(self, status, text="", length=None, **headers):
        """Send the headers and the text, when a distant server would have sent the last byte."""
        length = len(text.encode()) if length is None else length
        moved = self.size + length * (self.command != "HEAD")
        done = self.began + LATENCY_SECONDS + moved / CONNECTION_BYTES_PER_SECOND
        link = re.search(r"=(\w+-at-([\d.]+))/", self.headers.get("Authorization", ""))
        with lock:
            traffic.update(requests=1, bytes=moved)
            if link:
                start = max(self.began, link_is_free_at[link[1]])
                link_is_free_at[link[1]] = start + moved / (float(link[2]) * 1e6)
                done = max(done, link_is_free_at[link[1]] + LATENCY_SECONDS)
        time.sleep(max(0, done - time.monotonic()))
        self.send_response(status)
        for name, value in {"Content_Length": length, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else text.encode())

    def do_GET(self):
        if self.path == "/traffic":
            counted = json.dumps(traffic)
            self.reply(200, counted)
            return traffic.clear()
        if "list-type" in self.query:
            return self.reply(200, self.listing())
        try:
            opened = self.file.open("rb")
        except OSError:
            return self.reply(404, element("Error", Code="NoSuchKey"))
        with opened:
            size, asked = os.fstat(opened.fileno()).st_size, self.headers.get("Range")
            span = byte_range(asked, size) if asked else range(size)
            if asked and not span:
                return self.reply(416, element("Error", Code="InvalidRange"))
            about = {"ETag": etag(self.file), "Last_Modified": self.date_time_string(0)}
            about |= {"Content_Range": f"bytes {span[0]}-{span[-1]}/{size}"} if asked else {}
            self.reply(206 if asked else 200, length=len(span), **about)
            if span and self.command == "GET":
                self.connection.sendfile(opened, span.start, len(span))
        return None

    do_HEAD = do_GET

    def listing(self):
        prefix, after = self.query.get("prefix", ""), self.query.get("continuation-token", "")
        tops = [top for top in os.listdir(BUCKET) if top.startswith(prefix.partition("/")[0])]
        paths = [each for top in tops for each in (BUCKET / top, *(BUCKET / top).rglob("*"))]
        keys = (str(path.relative_to(BUCKET)) for path in paths if path.is_file())
        entries = {}
        for key in sorted(key for key in keys if key.startswith(prefix) and key > after):
            name, slash, _ = key[len(prefix) :].partition("/")
            if slash and "delimiter" in self.query:
                entries[f"{prefix}{name}0"] = element("CommonPrefixes", Prefix=f"{prefix}{name}/")
            elif (path := BUCKET / key).exists():
                about = {"Size": path.stat().st_size, "LastModified": "1970-01-01T00:00:00Z"}
                entries[key] = element("Contents", Key=key, ETag=etag(path), **about)
        page = list(entries)[: int(self.query.get("max-keys", PAGE_KEYS))]
        more = {"NextContinuationToken": page[-1]} if len(page) < len(entries) else {}
        is_cut = str(bool(more)).lower()
        return element("ListBucketResult", *map(entries.get, page), IsTruncated=is_cut, **more)

    def do_PUT(self):
        draft, source = DRAFTS / uuid4().hex, self.headers.get("x-amz-copy-source")
        with open(draft, "wb", buffering=0) as file:
            if source:
                source = BUCKET / unquote(source).lstrip("/").removeprefix("bucket/")
                asked = self.headers.get("x-amz-copy-source-range", "bytes=0-")
                append_to(file, source, byte_range(asked, source.stat().st_size))
            else:
                file.write(self.rfile.read(self.size))
        if "uploadId" in self.query:
            draft.replace(DRAFTS / self.query["uploadId"] / self.query["partNumber"])
            return self.reply(200, element("CopyPartResult", ETag='"1"') * bool(source), ETag='"1"')
        return self.publish(draft, "CopyObjectResult" if source else None)

    def publish(self, draft, answer):
        with lock:
            if is_taken := "If-None-Match" in self.headers and self.file.is_file():
                draft.unlink()
            else:
                self.file.parent.mkdir(parents=True, exist_ok=True)
                tag = etag(draft)
                draft.replace(self.file)
        if is_taken:
            return self.reply(412, element("Error", Code="PreconditionFailed"))
        return self.reply(200, element(answer, ETag=tag) if answer else "", ETag=tag)

    def do_POST(self):
        body = self.rfile.read(self.size)
        if "delete" in self.query:
            for key in ElementTree.fromstring(body).iterfind(".//{*}Key"):
                (BUCKET / key.text).unlink(missing_ok=True)
            return self.reply(200, element("DeleteResult"))
        if "uploads" in self.query:
            (DRAFTS / (upload := uuid4().hex)).mkdir()
            return self.reply(200, element("InitiateMultipartUploadResult", UploadId=upload))
        parts, draft = DRAFTS / self.query["uploadId"], DRAFTS / uuid4().hex
        with open(draft, "wb", buffering=0) as file:
            for part in sorted(parts.iterdir(), key=lambda path: int(path.name)):
                append_to(file, part, range(part.stat().st_size))
        shutil.rmtree(parts)
        return self.publish(draft, "CompleteMultipartUploadResult")

    def do_DELETE(self):
        shutil.rmtree(DRAFTS / self.query["uploadId"], ignore_errors=True)
        self.reply(204)


if __name__ == "__main__":
    DRAFTS.mkdir(exist_ok=True)
    ThreadingHTTPServer.request_queue_size = 1024
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
