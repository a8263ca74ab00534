import type { BrowserContextOptions, Locator, Page } from 'playwright-core';
import { afterAll, afterEach, beforeEach, expect } from 'vitest';
import type { TestCluster } from '#testing';
import { launchChromium } from '#testing/chromium';

interface Visitor {
  /** Signs the administrator in. */
  link: string;
  page(): Page;
  button(name: string): Locator;
  region(name: string): Locator;
  go(path: string): Promise<unknown>;
  see(text: string | RegExp, within?: Locator): Promise<void>;
  signIn(link?: string): Promise<void>;
  signInWith(token: string): Promise<void>;
}

/** Each test has a browser profile of its own, in which the page breaks no policy and asks no other host. */
export async function visitorOf(cluster: TestCluster, options?: BrowserContextOptions): Promise<Visitor> {
  const browser = await launchChromium(cluster.dir);
  afterAll(() => browser.close());
  const link = await cluster.output('dashboard');
  let page: Page;
  /** The only site that the page may ask. */
  let site: string;
  let faults: string[];

  beforeEach(async () => {
    page = await (await browser.newContext(options)).newPage();
    page.setDefaultTimeout(60_000);
    site = new URL('/', link).href;
    faults = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => {
      if (/Policy|Trusted/.test(message.text())) faults.push(message.text());
    });
    page.on('request', (request) => {
      if (
        !request
          .url()
          .replace(/^blob:/, '')
          .startsWith(site)
      )
        faults.push(request.url());
    });
  });
  afterEach(async () => {
    await page.context().close();
    expect(faults).toEqual([]);
  });

  const button = (name: string): Locator => page.getByRole('button', { name, exact: true });
  return {
    link,
    page: () => page,
    button,
    go: (path: string) => page.goto(`${site}#/${path}`),
    region: (name: string) => page.getByRole('region', { name, exact: true }),
    see: (text: string | RegExp, within = page.locator('body')) => within.getByText(text).first().waitFor(),
    async signIn(by = link) {
      site = new URL('/', by).href;
      await page.goto(by);
      await button('Sign out').waitFor();
    },
    async signInWith(token: string) {
      await button('Sign out').click();
      await page.getByLabel('Token').fill(token);
      await page.keyboard.press('Enter');
    },
  };
}
