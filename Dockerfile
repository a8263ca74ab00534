FROM node:20-bookworm-slim AS build
WORKDIR /opt/berth
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:20-bookworm-slim
WORKDIR /opt/berth
COPY --from=build /opt/berth/package.json ./
COPY --from=build /opt/berth/node_modules node_modules
COPY --from=build /opt/berth/bin bin
COPY --from=build /opt/berth/dist dist
RUN ln -s /opt/berth/bin/berth /usr/local/bin/berth
USER node
ENTRYPOINT ["berth"]
CMD ["--help"]
