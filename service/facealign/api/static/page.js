// The page's state, and what each control does to it.

import { Client } from "./client.js";
import { $, describe, listFaces, say } from "./panel.js";
import { MAX_SIDE, Stage } from "./stage.js";

const client = new Client();
const stage = new Stage($("stage"), align);
const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });

let contours = [];
/** What is shown: `{ name, file, uncovered }`. A camera frame has no file. */
let photo = null;
let answer = null;
let running = false;
let stale = false;

const query = () => [["model", $("model").value], ["aligner", $("aligner").value]];
const chosenFace = () => answer?.faces[$("face").selectedIndex];

function render() {
  stage.draw(answer, contours, listFaces(answer?.faces.length ?? 0));
  describe(chosenFace());
  $("curl").textContent = client.curl(photo?.name ?? "photo.jpg", query());
  $("stage").hidden = $("cover").disabled = !photo;
  $("empty").hidden = Boolean(photo);
  $("size").disabled = !stage.covered;
}

function fail(error) {
  answer = null;
  render();
  say(error.message, true);
  if (error.code === "unauthorized") {
    $("key-form").hidden = false;
    say(client.key ? "That API key is not valid." : "This service needs an API key.", true);
    $("key").focus();
  }
}

/** Aligns what is shown. One request is in flight at a time, and the last change wins. */
async function align() {
  stale = true;
  if (running) return;
  running = true;
  while (stale && photo) {
    stale = false;
    const asked = photo;
    try {
      const [result, note] = await ask(asked);
      if (asked !== photo) continue;
      answer = result;
      render();
      const count = result.faces.length;
      const faces = count === 1 ? "1 face" : `${count || "No"} faces`;
      say(`${faces}, by ${result.model.name}:${result.model.version}.${note}`);
    } catch (error) {
      if (asked !== photo) continue;
      stopCamera();
      fail(error);
    }
    if (video.srcObject) {
      await new Promise(requestAnimationFrame);
      showFrame();
    }
  }
  running = false;
}

async function ask(asked) {
  if (!stage.covered) {
    asked.uncovered = await client.align(asked.file ?? (await stage.snapshot()), query());
    return [asked.uncovered, ""];
  }
  const snapshot = await stage.snapshot();
  const result = await client.align(snapshot, query());
  const before = asked.uncovered;
  if (result.faces.length || !before?.faces.length || video.srcObject) return [result, ""];
  const scale = result.image.width / before.image.width;
  const { x, y, width, height } = before.faces[0].box;
  const box = ["box", [x, y, width, height].map((length) => length * scale).join()];
  const note = " The detector lost the face, so its box from before the patch was given.";
  return [await client.align(snapshot, [...query(), box]), note];
}

function begin(next) {
  photo = next;
  answer = null;
  stage.covered = $("cover").checked = false;
  $("credit").hidden = !next?.isSample;
  render();
}

async function open(file, isSample = false) {
  if (!file) return;
  stopCamera();
  begin(null);
  say("Aligning…");
  try {
    const bitmap = await createImageBitmap(file).catch(async () =>
      createImageBitmap(await client.preview(file, MAX_SIDE)),
    );
    stage.show(bitmap, bitmap.width, bitmap.height);
    bitmap.close();
    begin({ name: file.name, file, isSample });
    align();
  } catch (error) {
    fail(error);
  }
}

function showFrame() {
  if (!video.srcObject) return;
  stage.show(video, video.videoWidth, video.videoHeight);
  stale = true;
}

async function startCamera() {
  // A browser lends its camera only to HTTPS and localhost; a phone can still take one photo.
  if (!navigator.mediaDevices) return $("capture").click();
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } });
    await video.play();
  } catch (error) {
    stopCamera();
    return say(`The camera could not be used: ${error.message}`, true);
  }
  $("camera").textContent = "Freeze the frame";
  showFrame();
  begin({ name: "photo.jpg" });
  align();
}

function stopCamera() {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
  $("camera").textContent = "Use the camera";
}

/** Sizes the patch by the chosen face, and on first use lays it on the mouth. */
function fitPatch(place) {
  const { width, height } = answer?.image ?? { width: 3, height: 3 };
  const box = chosenFace()?.box ?? { x: 1, y: 0.75, width: 1, height: 1 };
  if (place) {
    photo.faceWidth = box.width / width;
    stage.placePatch({ x: (box.x + box.width / 2) / width, y: (box.y + 0.68 * box.height) / height });
  }
  stage.placePatch({ width: (photo.faceWidth * $("size").value) / 100 });
  align();
}

async function connect() {
  try {
    const { default: preferred, models } = await client.get("v1/models");
    const names = new Set([preferred, ...models.filter((m) => !m.error).map((m) => m.name)]);
    $("model").replaceChildren(...[...names].map((name) => new Option(name)));
    contours = Object.values((await client.get(`v1/models/${preferred}`)).contours);
    $("key-form").hidden = true;
    say("");
    render();
    align();
  } catch (error) {
    fail(error);
  }
}

$("choose").onclick = () => $("file").click();
$("file").onchange = $("capture").onchange = ({ target }) => {
  open(target.files[0]);
  target.value = "";
};
$("sample").onclick = async () => {
  const blob = await (await fetch("static/sample.jpg")).blob();
  open(new File([blob], "sample.jpg"), true);
};
$("camera").onclick = () => (video.srcObject ? stopCamera() : startCamera());
$("cover").onchange = ({ target }) => {
  stage.covered = target.checked;
  fitPatch(true);
  if (stage.covered) $("patch").focus();
};
$("size").oninput = () => fitPatch(false);
$("face").onchange = render;
$("model").onchange = $("aligner").onchange = () => {
  render();
  align();
};
$("key-form").onsubmit = (event) => {
  event.preventDefault();
  client.key = $("key").value.trim();
  connect();
};
$("copy").onclick = async () => {
  getSelection().selectAllChildren($("curl"));
  if (!navigator.clipboard) return say("The command is selected, ready to copy.");
  await navigator.clipboard.writeText($("curl").textContent);
  say("Copied the command.");
};

document.onpaste = (event) => open(event.clipboardData.files[0]);
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  open(event.dataTransfer.files[0]);
};

connect();
