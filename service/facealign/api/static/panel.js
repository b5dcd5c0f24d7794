// The figures of the chosen face.

export const $ = (id) => document.getElementById(id);

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

export function say(text, fault = false) {
  // A screen reader repeats whatever is set, and the camera sets it many times a second.
  if ($("status").textContent !== text) $("status").textContent = text;
  $("status").classList.toggle("fault", fault);
}

/** Offers a choice among `count` faces, and returns the chosen one's place. */
export function listFaces(count) {
  const list = $("face");
  if (list.length !== count) {
    list.replaceChildren(...Array.from({ length: count }, (_, i) => new Option(`${i + 1} of ${count}`)));
  }
  list.hidden = count < 2;
  return list.selectedIndex;
}

export function describe(face) {
  $("details").hidden = !face;
  const visible = face?.landmarks.filter((point) => point.visible).length;
  $("visible-count").textContent = face ? visible : "";
  $("inferred-count").textContent = face ? face.landmarks.length - visible : "";
  if (!face) return;

  const rows = Object.entries(face.regions).map(([key, region]) => {
    const name = key.replace("_", " ");
    const state = region.visible ? "visible" : "covered";
    const meter = element("meter", { value: region.visible_fraction, ariaLabel: `Visible share of ${name}` });
    return element(
      "tr",
      {},
      element("th", { scope: "row" }, name),
      element("td", {}, meter),
      element("td", { className: state }, state),
    );
  });
  $("regions").replaceChildren(...rows);

  const degrees = (angle) => `${angle.toFixed(1)}°`;
  const facts = {
    Yaw: degrees(face.pose.yaw),
    Pitch: degrees(face.pose.pitch),
    Roll: degrees(face.pose.roll),
    Score: face.score.toFixed(2),
    Fit: `${face.fit.aligner}, ${face.fit.reliable ? "reliable" : "not reliable"}`,
  };
  $("facts").replaceChildren(
    ...Object.entries(facts).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}
