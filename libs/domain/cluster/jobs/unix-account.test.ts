import { describe, expect, it } from 'vitest';
import { audit, TestLedger } from '../../testing/index.js';
import { bindToken, createToken, refuseOtherAccounts, revokeToken, tokenNamed } from '../index.js';

/** Ann and Bob are bound to accounts, and Cy is not. The node `open` allows accounts, and `plain` does not. */
class Site extends TestLedger {
  constructor() {
    super({ retryBackoffMs: 0 });
    this.join('open', { allowsAccounts: true });
    this.join('plain');
    this.issue('ann', 'ann1');
    this.issue('bob', 'bob1');
    this.issue('cy');
  }

  issue(name: string, account?: string, role = 'submitter') {
    const token = { name, role, projects: ['default'], account, digest: `${name} ${account}` };
    return this.decide((context) => createToken(context, token));
  }

  bind(name: string, account?: string) {
    this.decide(({ cluster }) => bindToken(tokenNamed(cluster, name), account));
  }

  reissue(name: string, account?: string) {
    this.decide(({ cluster }) => revokeToken(tokenNamed(cluster, name)));
    this.issue(name, account);
  }

  as(actor: string) {
    this.actor = actor;
    return this;
  }

  fail(job: string) {
    this.end(this.start(job, 'open')[0], { exitCode: 1 });
  }

  accountOf(job: string) {
    return this.job(job).unixAccount;
  }
}

describe('a job', () => {
  it("lets no task of the project's account into one that runs as the person", () => {
    const site = new Site().as('ann');
    const job = site.submit({ gang: 2 });
    site.start(job, 'open', 'plain');
    const [personal, exposed] = site.attemptsOf(job).map(({ unixAccount }) => unixAccount);
    const enter = (task, from) => () => refuseOtherAccounts(site.job(job), task, from);
    expect(enter(0, exposed)).toThrow('task 0 runs as ann1 on open');
    for (const allowed of [enter(0, personal), enter(1, personal), enter(1, exposed)])
      expect(allowed).not.toThrow();
  });

  it('has the account that its token had then, and keeps it', () => {
    const site = new Site().as('ann');
    const jobs = [site.submit(), site.apply({ kind: 'Job', command: ['true'] })[0].name];
    for (const change of [
      () => site.bind('ann', 'ann2'),
      () => site.bind('ann'),
      () => site.reissue('ann', 'x'),
    ]) {
      change();
      jobs.push(site.submit());
    }
    site.reissue('ann');
    jobs.push(site.submit(), site.as('cy').submit(), site.as('admin').submit());
    site.restart();
    expect(jobs.map((job) => site.accountOf(job) ?? '-').join()).toBe('ann1,ann1,ann2,-,x,-,-,-');
    expect(audit(site.events).violations).toEqual([]);
  });

  it('cannot be given one by any input', () => {
    const site = new Site().as('cy');
    const job = site.submit();
    const account = { account: 'ann1' };
    for (const act of [
      () => site.submit(account),
      () => site.apply({ kind: 'Job', command: ['true'], ...account }),
      () => site.update(job, account),
      () => site.retry(job, account),
    ])
      expect(site.rejection(act)).toBe('invalid');
  });

  it.each([
    ['ann', 'bob1', 'has the account bob1, but the token of ann has the account ann1'],
    ['ann', undefined, 'has no account, but the token of ann has the account ann1'],
    ['cy', 'ann1', 'has the account ann1, but the token of cy has no account'],
  ])('fails the audit if it is of %s and has the account %s', (actor, account, complaint) => {
    const site = new Site().as(actor);
    const job = site.submit();
    site.events.at(-1).data.account = account;
    expect(audit(site.events).violations).toMatchObject([{ message: `job ${job} ${complaint}` }]);
  });
});

describe('binding', () => {
  it('records only a change', () => {
    const site = new Site();
    const types = site.after(() => ['cy1', 'cy1', undefined, undefined].forEach((it) => site.bind('cy', it)));
    expect(types).toEqual(['token.bound', 'token.unbound']);
  });

  it('is refused for a role that does not submit', () => {
    const site = new Site();
    site.issue('viewer', undefined, 'reader');
    for (const name of ['viewer', 'node-open'])
      expect(site.rejection(() => site.bind(name, 'x'))).toBe('invalid');
  });

  it('fails the audit for a token that is not in force', () => {
    const site = new Site();
    site.bind('cy', 'cy1');
    site.events.at(-1).data.token = 'none';
    expect(audit(site.events).violations).toMatchObject([{ message: expect.stringMatching(/not in force/) }]);
  });
});

describe('a retry', () => {
  it.each([
    ['ann', 'ann1'],
    ['bob', 'bob1'],
    ['cy', undefined],
  ])("of Ann's job by %s has the account %s", (actor, account) => {
    const site = new Site();
    const job = site.as('ann').submit();
    site.fail(job);
    expect(site.accountOf(site.as(actor).retry(job).retries[0].job)).toBe(account);
  });

  it("runs only the caller's own jobs downstream under the caller's account, and others when they are named", () => {
    const site = new Site();
    const job = site.as('bob').submit();
    const planted = site.submit({ after: job });
    const own = site.as('ann').submit({ after: job });
    site.fail(job);
    const { downstream, notices } = site.retry(job);
    expect(downstream.map((id) => site.job(id).spec.retryOf.job)).toEqual([own]);
    expect(notices).toEqual([expect.stringContaining('bob submitted it without your account ann1')]);
    expect(site.accountOf(site.retry(planted).retries[0].job)).toBe('ann1');
  });

  it("leaves what an earlier holder of the caller's name has put downstream", () => {
    const site = new Site();
    const job = site.as('ann').submit();
    site.submit({ after: job });
    site.fail(job);
    site.reissue('ann', 'another-ann');
    expect(site.retry(job)).toMatchObject({
      downstream: [],
      notices: [expect.stringContaining('its own id')],
    });
  });
});

describe("a retry by a dashboard's session", () => {
  const bySession = (site: Site, job: string, terms = {}) => site.retry(job, terms, { onlyOwn: true });

  it.each<[string, (site: Site) => unknown, string]>([
    ['another owner', (site) => site.as('bob'), 'ann submitted'],
    ['an owner without an account', (site) => site.as('cy'), 'ann submitted'],
    ['another account', (site) => site.bind('ann', 'ann2'), 'with the account ann1'],
    ['no account', (site) => site.bind('ann'), 'with the account ann1'],
  ])('is refused under %s', (_, change, message) => {
    const site = new Site().as('ann');
    const job = site.submit();
    site.fail(job);
    change(site);
    expect(site.rejection(() => bySession(site, job))).toBe('forbidden');
    expect(() => bySession(site, job)).toThrow(message);
    site.as('ann').bind('ann', 'ann1');
    expect(site.accountOf(bySession(site, job).retries[0].job)).toBe('ann1');
  });

  it("takes neither a colleague's other tasks, nor the resources that a colleague chose", () => {
    const site = new Site().as('ann');
    const job = site.submit({ array: 2 });
    site.cancel(job);
    site.cancel(site.as('bob').retry(job, { tasks: 0, cpu: 2 }).retries[0].job);
    expect(() => bySession(site.as('ann'), job, { tasks: 1 })).toThrow('bob submitted');
    expect(() => bySession(site.as('bob'), job)).toThrow(`ann submitted ${job}`);
    expect(bySession(site, job, { tasks: 0 }).retries).toMatchObject([{ tasks: 1 }]);
  });

  it("leaves a colleague's job downstream, also of a job that a token has taken over from that colleague", () => {
    const site = new Site().as('ann');
    const job = site.submit();
    site.submit({ after: job });
    const own = site.as('cy').submit({ after: job });
    site.cancel(job);
    site.cancel(site.retry(job, { downstream: false }).retries[0].job);
    const { downstream, notices } = bySession(site, job);
    expect(downstream.map((id) => site.job(id).spec.retryOf.job)).toEqual([own]);
    expect(notices).toEqual([expect.stringContaining('ann submitted')]);
  });
});

describe('an attempt', () => {
  const results = { stored: { digest: 'a'.repeat(64), files: 1, bytes: 1 } };

  /** Runs one attempt on the node, and gives its account. */
  function run(site: Site, job: string, node: string, ending = {}, meanwhile?: (attempt: string) => unknown) {
    const [attempt] = site.start(job, node);
    meanwhile?.(attempt);
    site.restart();
    const { unixAccount } = site.cluster.attempts.get(attempt);
    site.end(attempt, { reason: 'STOPPED', startedAtMs: site.nowMs, endedAtMs: site.nowMs, ...ending });
    site.restart();
    return unixAccount;
  }

  it('has the account on a node that allows it, also with results that were made under it', () => {
    const site = new Site().as('ann');
    const job = site.submit();
    expect(run(site, job, 'plain')).toBeUndefined();
    expect(run(site, job, 'open', { results })).toBe('ann1');
    expect(run(site, job, 'plain')).toBeUndefined();
    expect(run(site, job, 'open')).toBe('ann1');
  });

  it("never has it with results that were made under the project's account", () => {
    const site = new Site().as('ann');
    const job = site.submit({ array: 2 });
    run(site, job, 'plain', { results });
    for (const ending of [{}, { results }, { reason: 'EXITED', exitCode: 0 }])
      expect(run(site, job, 'open', ending)).toBeUndefined();
    expect(run(site, job, 'open')).toBe('ann1');
  });

  it.each([
    ['plain', true],
    ['open', false],
  ])(
    'takes results as made under that if the worker of %s changed its flags meanwhile',
    (node, allowsAccounts) => {
      const site = new Site().as('ann');
      site.join('third', { allowsAccounts: true });
      const job = site.submit();
      run(site, job, node, { results }, (attempt) =>
        site.join(node, { allowsAccounts }, { active: [attempt] }),
      );
      expect(run(site, job, 'third')).toBeUndefined();
    },
  );
});
