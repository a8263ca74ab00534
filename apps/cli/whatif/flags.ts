import { InvalidArgumentError } from 'commander';
import { durationMs } from '#contracts';
import { readTime } from '../time-flags.js';

export const POLICIES = ['fair', 'easy'] as const;
export const PROJECT_SOURCES = ['account', 'group', 'user', 'none'] as const;

/** An instant, or for an SWF log, how long after its start. */
export type PeriodEdge = { atMs: number } | { afterMs: number };

export interface WhatifFlags {
  swf?: string;
  sacct?: string;
  file?: string;
  columns?: string[];
  partition?: string[];
  projectsFrom?: (typeof PROJECT_SOURCES)[number];
  nodes?: string[];
  price?: string[];
  anyGpu?: boolean;
  since?: PeriodEdge;
  until?: PeriodEdge;
  addGpus?: string[];
  addNodes?: string[];
  removeNodes?: string[];
  weight?: string[];
  preemptible?: string[];
  apply?: string[];
  policy?: (typeof POLICIES)[number];
  starts?: string;
  html?: string;
  json?: boolean;
}

export function periodEdge(typed: string): PeriodEdge {
  const atMs = readTime(typed.trim());
  if (atMs !== undefined) return { atMs };
  const afterMs = durationMs.safeParse(typed).data;
  if (afterMs !== undefined) return { afterMs };
  throw new InvalidArgumentError('Expected a time such as 2026-03-01 or "7d ago", or for an SWF log, 30d.');
}
