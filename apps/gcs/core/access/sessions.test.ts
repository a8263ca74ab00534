import { describe, expect, it } from 'vitest';
import { systemClock } from '#runtime';
import { sessionAllows, Sessions } from './sessions.js';

describe('a session', () => {
  let nowMs = 1000;
  const clock = { ...systemClock, now: () => nowMs };
  const sessions = new Sessions('key', clock);

  it('speaks for its token until it expires', () => {
    const { secret, expiresAtMs } = sessions.issue('link', 't-1');
    nowMs = expiresAtMs - 1;
    expect(sessions.verify(secret)).toEqual({ kind: 'link', callerId: 't-1' });
    nowMs = expiresAtMs;
    expect(sessions.verify(secret)).toBeUndefined();
  });

  it('is refused once edited, or by another cluster', () => {
    const { secret, expiresAtMs } = sessions.issue('link', 't-1');
    expect(sessions.verify(secret.replace('t-1', 'admin'))).toBeUndefined();
    expect(sessions.verify(secret.replace('link', 'browser'))).toBeUndefined();
    expect(sessions.verify(secret.replace(`${expiresAtMs}`, `${expiresAtMs + 1}`))).toBeUndefined();
    expect(new Sessions('other', clock).verify(secret)).toBeUndefined();
  });

  it('can neither run code nor outlast itself', () => {
    const names = [
      'session.create',
      'job.list',
      'node.drain',
      'job.submit',
      'apply',
      'token.create',
    ] as const;
    expect(names.filter((name) => sessionAllows('link', name))).toEqual(['session.create']);
    expect(names.filter((name) => sessionAllows('browser', name))).toEqual(['job.list', 'node.drain']);
  });
});
