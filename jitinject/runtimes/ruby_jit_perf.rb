# Restarts a Ruby with the switch for a perf map, if it has one. `jitinject record` puts this file
# into RUBYOPT in place of the switch, which would keep every older Ruby from starting.
# A JIT that was off stays off, until the program turns it on. All Rubies must be able to parse this.
lambda do
  next unless defined?(RubyVM::YJIT.enable) # it came in 3.3, together with the switch

  if (jit = ENV.delete("JITINJECT_RESTARTED"))
    # YJIT announces the map on standard output, which belongs to the program.
    RubyVM::YJIT.singleton_class.prepend(Module.new do
      def enable(*)
        STDOUT.flush
        output = STDOUT.dup
        STDOUT.reopen(File::NULL, "w")
        super
      ensure
        STDOUT.reopen(output)
        output.close
      end
      ruby2_keywords :enable
    end)
    RubyVM::YJIT.enable if jit == "on"
    next
  end

  name, *words = File.binread("/proc/self/cmdline").split("\0", -1)[0...-1]
  given = words[0, words.size - ARGV.size].join(" ")
  # What has happened by now must not happen twice: reading a pipe, -C, -v, or -r of a user's file.
  next unless $0 == "-e" || File.file?($0)
  next if given =~ %r{(\A| )-[a-z0-9W]*([CXv]|r ?[./])}
  next if given =~ /(\A| )-[a-z0-9W]*I/ && given =~ /(\A| )-[a-z0-9W]*r/

  shebang = $0 == "-e" ? "" : File.binread($0, 256).to_s[/\A#!.*/].to_s
  options = [given, shebang, ENV["RUBYOPT"].to_s.b].join(" ")
  next if options =~ /--[yz]jit-perf|--[mr]jit|--disable[-=]\S*(jit|all)/

  zjit = options.include?("--zjit") || (defined?(RubyVM::ZJIT.enabled?) && RubyVM::ZJIT.enabled?)
  switches = zjit ? ["--zjit-perf"] : ["--yjit-perf", "--yjit-disable"]
  restarted = zjit ? {} : { "JITINJECT_RESTARTED" => RubyVM::YJIT.enabled? ? "on" : "off" }
  exec(restarted, [File.readlink("/proc/self/exe"), name], *switches, *words)
end.call
