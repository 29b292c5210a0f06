"""Uploads in three steps, and downloads."""

import mimetypes

from aiohttp import web

from ..blocks import accept_blocks
from ..errors import SlackError
from .arguments import find_thread, joined_channel, required
from .chat import publish

SIGN_IN_PAGE = "<!DOCTYPE html><html><head><title>Slack</title></head><body>Sign in to Acme</body></html>"


def start_upload(slack, args):
    name, length = required(args, "filename"), str(required(args, "length"))
    if not length.isdigit() or int(length) == 0:
        raise SlackError("invalid_arguments", "length must be above 0")
    file = slack.file(name, None, mimetypes.guess_type(name)[0] or "application/octet-stream")
    file.complete = False
    slack.announced_sizes[file.id] = int(length)
    return {"upload_url": f"{slack.origin}/upload/{file.id}", "file_id": file.id}


async def uploaded_bytes(request):
    if request.content_type != "multipart/form-data":
        return await request.read()
    part = await (await request.multipart()).next()
    return bytes(await part.read())


def receive(slack, args, data):
    announced = slack.announced_sizes.get(args["file"])
    if announced is None:
        raise SlackError("file_not_found", args["file"])
    if announced != len(data):
        raise SlackError("length_mismatch", f"{len(data)} bytes came, {announced} were announced")
    slack.files[args["file"]].data = data
    return web.Response(text=f"OK - {len(data)}")


def complete_upload(slack, args):
    if not isinstance(required(args, "files"), list) or not args["files"]:
        raise SlackError("invalid_arguments", "files must be an array of objects")
    files = [_awaiting_completion(slack, entry.get("id")) for entry in args["files"]]
    if channel_id := args.get("channel_id") or args.get("channels"):
        channel = joined_channel(slack, channel_id)
        share = _comment(args) | {"thread_ts": find_thread(slack, channel, args), "subtype": "file_share"}
    for file, entry in zip(files, args["files"], strict=True):
        file.title, file.complete = entry.get("title", ""), True
        slack.announced_sizes.pop(file.id, None)
    if channel_id:
        publish(slack, channel_id, files=files, **share)
    return {"files": [{"id": file.id, "title": file.title or file.name} for file in files]}


def info(slack, args):
    file = slack.files.get(required(args, "file"))
    if file is None or not file.complete:
        raise SlackError("file_not_found", args["file"])
    return {"file": file.wire()}


def download(slack, args, token):
    if token != slack.bot_token or "files:read" not in slack.scopes:
        return web.Response(text=SIGN_IN_PAGE, content_type="text/html")
    file = slack.files.get(args["file"])
    if file is None or not file.complete:
        return web.Response(status=404)
    return web.Response(body=file.data, headers={"Content-Type": file.mimetype})


def _awaiting_completion(slack, id):
    file = slack.files.get(id)
    if file is None or file.data is None:
        raise SlackError("file_not_found", f"nothing was uploaded as {id}")
    if file.complete:
        raise SlackError("file_not_found", f"{id} was completed already")
    return file


def _comment(args):
    if args.get("initial_comment"):
        return {"text": args["initial_comment"]}
    return {"blocks": accept_blocks(args.get("blocks", []))}
