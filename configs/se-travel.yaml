# Threads of Travel Stack Exchange, under the default evaluation rules and with the default model
data:
  path: se-travel
