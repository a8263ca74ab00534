// A job's token is signed and not stored: a gateway makes it for an attempt, and gcs honours it while that is live.
import { createHmac } from 'node:crypto';
import { sha256Hex } from './chain.js';

const SPELLING = /^job\.([\w-]+)\.[\w-]+$/;

export function jobTokenOf(serviceToken: string, attempt: string): string {
  const claim = `job.${attempt}`;
  return `${claim}.${createHmac('sha256', serviceToken).update(claim).digest('base64url')}`;
}

/** The attempt that the token was made for, if it is a job's. */
export function attemptOfToken(serviceToken: string, token: string): string | undefined {
  const [, attempt] = SPELLING.exec(token) ?? [];
  return attempt && sha256Hex(token) === sha256Hex(jobTokenOf(serviceToken, attempt)) ? attempt : undefined;
}
