// Every page works without this. It keeps the timeline live, and sends forms without losing what was typed.
import "./forms.js";
import "./live.js";
import "./attaching.js";
import "./suggesting.js";
import { localise, on } from "./page.js";

on("change", ".filters select", (_, select) => select.form.requestSubmit());
localise(document);
