// Prints Vally's own verdict on each stimulus of an eval file, for an agent that follows a script.
import { execSync } from "node:child_process";
import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import * as vally from "@microsoft/vally";

Set.prototype.intersection ??= function (other) {
  return new Set([...this].filter((each) => other.has(each))); // Node before 22 lacks it.
};

const [file, scriptFile] = process.argv.slice(1);
const script = JSON.parse(readFileSync(scriptFile, "utf-8"));
const { spec } = await vally.loadEvalWithParams(file);
const verdicts = {};
for (const raw of spec.stimuli) {
  const stimulus = vally.resolveStimulus(
    raw, spec.environment, undefined, spec.tags, dirname(file), spec.grading_environment);
  const workDir = mkdtempSync(join(tmpdir(), "vally-"));
  const shell = (line) => execSync(line, { cwd: workDir, encoding: "utf-8" });
  await vally.applyEnvironment({ ...stimulus.environment, skills: [] }, workDir, dirname(file));
  shell("git init -q && git add -A && git commit -q --allow-empty -m Start");
  const events = [];
  let output = "";
  (stimulus.turns ?? [stimulus.prompt]).forEach((content, turn) => {
    const add = (type, data) => events.push({ type, turn, timestamp: new Date(), data });
    add("user_message", { content });
    add("turn_start", { turnId: `${turn}` });
    for (const step of script[turn]) {
      const call = { toolName: step.type === "skill" ? "skill" : step.name, toolCallId: `${events.length}` };
      if (step.type === "message") add("assistant_message", { content: (output = step.text) });
      if (step.type === "skill") add("skill_activation", { name: step.name });
      if (step.type === "message") continue;
      add("tool_call", { ...call, arguments: step.input });
      if (step.input?.command) shell(step.input.command);
      add("tool_result", { ...call, success: true, result: step.result ?? "" });
    }
    add("turn_end", { turnId: `${turn}` });
  });
  const diff = shell("git add -A && git diff --cached");
  await vally.applyGraderFiles(stimulus.grading_environment?.files ?? [], workDir, dirname(file));
  const trajectory = { stimulus, events, output, workDir, diff, metrics: vally.computeMetrics(events) };
  const result = await vally.gradeTrajectory(trajectory, stimulus.graders, { stimulus });
  verdicts[stimulus.name] = result.status === "error" ? JSON.stringify(result.details) : result.passed;
}
console.log(JSON.stringify(verdicts));
