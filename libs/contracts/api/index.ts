import type { z } from 'zod';
import { SUBJECTS } from '../subjects.js';
import { commands } from './commands.js';
import { advice, internal } from './internal.js';
import { queries } from './queries.js';

export * from './bytes.js';
export * from './causes.js';
export * from './commands.js';
export * from './internal.js';
export * from './line-wording.js';
export * from './line.js';
export * from './operation.js';
export * from './overview.js';
export * from './pictures.js';
export * from './queries.js';
export * from './queue.js';
export * from './samples.js';
export * from './shares.js';
export * from './storage.js';
export * from './tasks.js';
export * from './top.js';
export * from './usage.js';
export * from './views.js';
export * from './waiting.js';

/** Everything that gcs serves. */
export const operations = { ...commands, ...queries, ...internal };

export type CommandName = keyof typeof commands;
export type QueryName = keyof typeof queries;
export type OperationName = keyof typeof operations;
export type AdviceName = keyof typeof advice;

type Catalogue = typeof operations & typeof advice;

/** As the caller writes it. */
export type Input<N extends keyof Catalogue> = z.input<Catalogue[N]['input']>;
/** As the handler gets it. */
export type Checked<N extends keyof Catalogue> = z.output<Catalogue[N]['input']>;
export type Result<N extends keyof Catalogue> = z.output<Catalogue[N]['result']>;

export function isOperation(name: string): name is OperationName {
  return Object.hasOwn(operations, name);
}

/** Whether the query can be asked about the past. */
export function takesAt(name: QueryName): boolean {
  const { input } = queries[name];
  return 'shape' in input && 'at' in input.shape;
}

export function familyOf(name: OperationName | AdviceName): 'commands' | 'queries' | 'internal' {
  return name in commands ? 'commands' : name in queries ? 'queries' : 'internal';
}

export function subjectOf(name: OperationName | AdviceName): string {
  return `${SUBJECTS[familyOf(name)]}.${name}`;
}

/** Where a command or query is POSTed. */
export function pathOf(name: CommandName | QueryName): string {
  return `/v1/${familyOf(name)}/${name}`;
}
