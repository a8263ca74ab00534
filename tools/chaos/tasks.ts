import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import type { Program } from '#servers';

const PROGRAM = 'chaos-task';
const LINES_PER_SECOND = 20;
const BROKEN_EXIT_CODE = 7;
const LAST_LINES = 10_000;

/** What a task that runs to its end has written. Most of it comes just before it exits. */
export const OUTPUT = `working\n${Array.from({ length: LAST_LINES }, (_, line) => `${line + 1}\n`).join('')}`;

export type Condition = 'sound' | 'cannot-start' | 'failing';

/** The marker is the only variable that names the attempt, and a restore gives out the same numbers again. */
const OPENING = String.raw`#!/bin/sh
traces=$1 lines=$2 code=$3 finish=$4
run=$(printf '"attempt":"%s","job":"%s","task":%s,"number":%s,"node":"%s"' \
  "${'$'}{BERTH_MARKER#*.}" "$BERTH_JOB_ID" "$BERTH_TASK_INDEX" "$BERTH_ATTEMPT" "$BERTH_NODE")
leave() { echo "{\"kind\":\"exit\",$run,\"exitCode\":$1}" >>"$traces"; exit "$1"; }
echo "{\"kind\":\"start\",$run}" >>"$traces"
`;

/** A child does the writing, so that a pause or kill of the first process alone would show. */
const WORK = String.raw`echo working
perl -e '$| = 1; for (1 .. shift) { print "$ARGV[0]\n"; select undef, undef, undef, ${1 / LINES_PER_SECOND}; last if -e $ARGV[1] }' \
  "$lines" "{\"kind\":\"alive\",$run}" "$finish" >>"$traces"
seq ${LAST_LINES}
leave "$code"
`;

/** The program that every task runs, which records its own life. Each node has a copy, so one can be broken. */
export class Tasks {
  private readonly finishFile: string;

  constructor(
    private readonly folder: string,
    private readonly traceFile: string,
  ) {
    this.finishFile = join(folder, 'finish');
  }

  /** Workers that an autoscaler launches inherit its path. */
  adjust(program: Program): Program {
    if (!/^(local|autoscaler)/.test(program.name)) return program;
    this.install(program.name, 'sound');
    const PATH = [join(this.folder, program.name), process.env.PATH].join(delimiter);
    return { ...program, env: { ...program.env, PATH } };
  }

  install(node: string, condition: Condition): void {
    const path = join(this.folder, node, PROGRAM);
    const text = OPENING + (condition === 'failing' ? `leave ${BROKEN_EXIT_CODE}\n` : WORK);
    mkdirSync(join(this.folder, node), { recursive: true });
    // Renamed into place, since running shells still read the old one.
    writeFileSync(`${path}.new`, text, { mode: condition === 'cannot-start' ? 0o644 : 0o755 });
    renameSync(`${path}.new`, path);
  }

  /** Time that it spends paused does not count. */
  command(seconds: number, exitCode = 0): string[] {
    const lines = Math.ceil(seconds * LINES_PER_SECOND);
    return [PROGRAM, this.traceFile, String(lines), String(exitCode), this.finishFile];
  }

  /** Of the tasks that run or are yet to. One that is paused stays so, and is found if it is left behind. */
  finishEarly(): void {
    writeFileSync(this.finishFile, '');
  }
}
