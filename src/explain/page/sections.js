"use strict";

const microseconds = (seconds) => `${Number((1e6 * seconds).toPrecision(3))} µs`;
const amount = (number) => new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format(number).replace("B", "G");
const baseName = (file) => file.split("/").pop();
const samePlace = (a, b) => a.file === b.file && a.line === b.line;
const note = (...text) => make("p", { class: "faint" }, text);

function table(heads, rows) {
  const row = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, cell ?? "–")));
  return make("div", { class: "wide" }, make("table", {}, heads && row("th", heads), rows.map((cells) => row("td", cells))));
}

class KernelPage {
  constructor(kernel, number) {
    this.kernel = kernel;
    this.number = number;
    /** One for each picture. */
    this.layouts = [...new Map(kernel.tiles.map(({ layout }) => [`${layout.shape} ${layout.text}`, layout])).values()];
  }

  anchor({ file, line }) {
    return `line-${this.number}-${this.kernel.source.findIndex((each) => each.file === file)}-${line}`;
  }

  link(place) {
    return make("a", { href: `#${this.anchor(place)}` }, `${baseName(place.file)}:${place.line}`);
  }

  layoutNumber(layout) {
    return 1 + this.layouts.findIndex((each) => each.text === layout.text && `${each.shape}` === `${layout.shape}`);
  }

  layoutLink(dtype, layout) {
    const number = this.layoutNumber(layout), tile = `${dtype}[${layout.shape}]`;
    return number ? make("a", { href: `#layout-${this.number}-${number}`, title: layout.text }, `${tile} L${number}`) : `${tile} ${layout.text}`;
  }

  findings() {
    const { findings, roofline } = this.kernel;
    if (!findings.length) return make("div", { class: "clear" }, "No finding: nothing that this report can see holds the kernel back.");
    return findings.map(({ place, problem, advice, seconds }) =>
      make("div", { class: "finding" },
        make("p", {}, this.link(place), " ", make("strong", {}, problem)),
        make("p", {}, advice),
        note(`It adds about ${microseconds(seconds)} to a least time of ${microseconds(roofline.least_seconds)}.`)));
  }

  warnings() {
    const rows = this.kernel.warnings.map(({ place, text }) => [this.link(place), text]);
    return rows.length > 0 && table(null, rows);
  }

  remarks() {
    const rows = this.kernel.remarks.map(({ place, pass, text }) => [this.link(place), text, pass]);
    return rows.length > 0 && table(["line", "remark", "pass"], rows);
  }

  resources() {
    const { launch, roofline } = this.kernel, unknown = "unknown without NVRTC";
    const facts = [
      ["grid", `${launch.indices} indices${launch.persistent ? ", shared out among persistent blocks" : ""}`],
      ["block", `${launch.threads} threads${launch.cluster > 1 ? `, in clusters of ${launch.cluster}` : ""}`],
      ["registers", launch.registers === null ? unknown : `${launch.registers} a thread, ${launch.spilled_bytes} bytes spilled`],
      ["shared memory", `${launch.shared_bytes} bytes`],
      ["occupancy", launch.occupancy === null ? unknown : `${Math.round(100 * launch.occupancy)}% of a multiprocessor's warps`],
      ["resident blocks", launch.occupancy === null ? unknown : `${launch.resident_blocks}, limited by ${launch.limited_by}`],
      ["work", `${amount(roofline.bytes)} bytes, ${amount(roofline.operations)} operations`],
      ["bound by", `${roofline.bound}: at least ${microseconds(roofline.least_seconds)} on an ${roofline.card}`],
    ];
    return make("div", { class: "pair" }, table(null, facts), rooflinePicture(roofline));
  }

  source() {
    const { source, tiles, findings } = this.kernel;
    return source.map(({ file, lines }) => {
      const known = [...new Set([...tiles, ...findings].filter(({ place }) => place.file === file).map(({ place }) => place.line))];
      const shown = lines.length ? lines : known.sort((a, b) => a - b).map((line) => ({ line, text: "" }));
      const rows = shown.map(({ line, text }, i) => {
        const isHere = ({ place }) => samePlace(place, { file, line });
        return [
          i > 0 && shown[i - 1].line + 1 < line && make("tr", {}, make("td", { class: "number" }, "⋮")),
          make("tr", { id: this.anchor({ file, line }), class: findings.some(isHere) ? "costly" : "" },
            make("td", { class: "number" }, `${line}`),
            make("td", { class: "text" }, text),
            make("td", { class: "tiles" }, tiles.filter(isHere).map(({ dtype, layout }) => this.layoutLink(dtype, layout)))),
        ];
      });
      return [note(baseName(file), lines.length ? "" : " is no longer where it was compiled"), make("table", { class: "source" }, rows)];
    });
  }

  pictures() {
    const figures = this.layouts.map((layout, i) =>
      make("figure", { id: `layout-${this.number}-${i + 1}` },
        make("figcaption", {}, make("strong", {}, `L${i + 1} [${layout.shape}] `), make("code", { class: "faint" }, layout.text)),
        layoutPicture(layout)));
    return figures.length > 0 && [note("Each warp has a hue, and its lanes have shades. Point at an element for its thread and register."), make("div", { class: "pair" }, figures)];
  }

  accesses() {
    const marked = (text, isBad) => make("span", { class: isBad ? "bad" : "" }, text);
    const rows = this.kernel.accesses.map((each) => [
      this.link(each.place), each.name, each.tile,
      each.by_copy_engine ? "TMA" : `${each.vector_bytes} bytes`,
      each.sector_efficiency === null ? null : marked(`${Math.round(100 * each.sector_efficiency)}%`, each.sector_efficiency <= 0.6),
      each.bank_conflicts === null ? null : marked(amount(each.bank_conflicts), each.bank_conflicts > 0),
      each.first_request && requestPicture(each.first_request, each.space === "shared"),
    ]);
    return rows.length > 0 && [
      note("Estimated from a few blocks. The bars show one request: how much of each sector it wants, or how many words of each bank."),
      table(["line", "access", "tile", "vector", "sector efficiency", "bank conflicts", "first request"], rows),
    ];
  }

  conversions() {
    const rows = this.kernel.conversions.map(({ place, dtype, purpose, method, from, to }) =>
      [this.link(place), this.layoutLink(dtype, from), this.layoutLink(dtype, to), purpose, method]);
    return rows.length ? table(["line", "from", "to", "why", "how"], rows) : note("None: every element stays in its thread.");
  }

  buffers() {
    const share = (bytes) => `${(360 * bytes) / this.kernel.launch.shared_bytes}px`;
    const rows = this.kernel.buffers.map(({ place, purpose, offset, bytes }) =>
      [this.link(place), purpose, `${offset}`, `${bytes}`, make("div", { class: "bar", style: `margin-left: ${share(offset)}; width: ${share(bytes)}` })]);
    return rows.length > 0 && table(["line", "holds", "offset", "bytes", "place"], rows);
  }

  pipeline() {
    const { products, roles } = this.kernel;
    return products.length > 0 && [
      table(["line", "product", "by", "first operand", "second operand"], products.map(({ place, tile, unit, operands }) => [this.link(place), tile, unit, ...operands])),
      table(["warps", "task", "registers"], roles.map((each) => [`${each.first_warp} to ${each.first_warp + each.warps - 1}`, each.task, each.registers])),
    ];
  }

  build() {
    const sections = {
      Warnings: this.warnings(),
      "What costs most": this.findings(),
      "What the compiler did not do": this.remarks(),
      "Resources and roofline": this.resources(),
      Source: this.source(),
      Layouts: this.pictures(),
      Accesses: this.accesses(),
      Conversions: this.conversions(),
      "Shared memory": this.buffers(),
      "Pipeline and warp roles": this.pipeline(),
      CUDA: make("details", {}, make("summary", {}, "What NVRTC gets"), make("pre", {}, this.kernel.cuda)),
    };
    return make("main", {}, make("h1", {}, this.kernel.call), note(`for ${this.kernel.target}`),
      Object.entries(sections).map(([title, content]) => content && make("section", {}, make("h2", {}, title), content)));
  }
}

const { kernels } = JSON.parse(document.getElementById("data").textContent);
document.title = `${kernels.map(({ call }) => call.split("(")[0]).join(", ")} – Tegula report`;
document.body.append(...kernels.map((kernel, number) => new KernelPage(kernel, number).build()));
